<mujoco model="stack">
  <include file="empty.xml"/>
  <worldbody>
    <body name="cube" pos="0.2 0 0.0125">
      <freejoint name="cube"/>
      <geom name="cube" type="box" size="0.0125 0.0125 0.0125" mass="0.02" rgba="0.85 0.1 0.1 1"
        solref="0.005 1" solimp="0.97 0.995 0.001" priority="1"/>
    </body>
    <body name="block" pos="0.2 0.1 0.015">
      <freejoint name="block"/>
      <geom name="block" type="box" size="0.015 0.015 0.015" mass="0.035" rgba="0.1 0.25 0.85 1"
        solref="0.005 1" solimp="0.97 0.995 0.001" priority="1"/>
    </body>
  </worldbody>
</mujoco>
