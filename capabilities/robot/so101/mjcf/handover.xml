<!-- Two arms face each other along y, 54 cm apart. -->
<mujoco model="handover">
  <include file="table.xml"/>
  <asset>
    <model name="so101" file="arm.xml"/>
  </asset>
  <worldbody>
    <body name="left" pos="0.1 0.27 0" quat="1 0 0 -1">
      <attach model="so101" body="base" prefix="left_"/>
    </body>
    <body name="right" pos="0.1 -0.27 0" quat="1 0 0 1">
      <attach model="so101" body="base" prefix="right_"/>
    </body>
    <body name="bar" pos="0.1 0 0.01">
      <freejoint name="bar"/>
      <geom name="bar" type="box" size="0.07 0.01 0.01" mass="0.02" rgba="0.85 0.1 0.1 1"
        condim="4" solref="0.005 1" solimp="0.97 0.995 0.001" priority="1"/>
    </body>
  </worldbody>
</mujoco>
