<mujoco model="push">
  <include file="empty.xml"/>
  <worldbody>
    <!-- Named as pick_place's object is, and low, so that it slides rather than tips. -->
    <body name="cube" pos="0.2 0 0.01">
      <freejoint name="cube"/>
      <geom name="cube" type="box" size="0.02 0.02 0.01" mass="0.04" rgba="0.1 0.25 0.85 1"
        friction="0.4" solref="0.005 1" solimp="0.97 0.995 0.001" priority="1"/>
    </body>
    <body name="target" mocap="true">
      <geom name="target" type="cylinder" size="0.03 0.0005" rgba="0.1 0.75 0.25 1"
        contype="0" conaffinity="0"/>
    </body>
  </worldbody>
</mujoco>
