<mujoco model="reach">
  <include file="empty.xml"/>
  <worldbody>
    <!-- A marker, which nothing can touch. -->
    <body name="target" mocap="true">
      <geom type="sphere" size="0.015" rgba="0.1 0.75 0.25 1" contype="0" conaffinity="0"/>
    </body>
  </worldbody>
</mujoco>
