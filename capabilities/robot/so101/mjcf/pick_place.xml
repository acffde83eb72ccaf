<mujoco model="pick_place">
  <include file="empty.xml"/>
  <worldbody>
    <body name="cube" pos="0.2 0 0.0125">
      <freejoint name="cube"/>
      <geom name="cube" type="box" size="0.0125 0.0125 0.0125" mass="0.02" rgba="0.85 0.1 0.1 1"
        solref="0.005 1" solimp="0.97 0.995 0.001" priority="1"/>
    </body>
    <!-- A mark on the table, which nothing can touch. -->
    <body name="target" mocap="true">
      <geom name="target" type="cylinder" size="0.03 0.0005" rgba="0.1 0.75 0.25 1"
        contype="0" conaffinity="0"/>
    </body>
  </worldbody>
</mujoco>
