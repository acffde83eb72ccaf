<!-- A table at z = 0. Its squares are 5 cm wide, with a corner at the origin. -->
<mujoco model="table">
  <!-- Elliptic cones with stiff friction keep a held object from creeping out of the fingers. -->
  <option timestep="0.002" cone="elliptic" impratio="10"/>
  <statistic center="0.2 0 0.1" extent="0.6"/>

  <visual>
    <headlight ambient="0.4 0.4 0.4" diffuse="0.3 0.3 0.3" specular="0 0 0"/>
    <quality shadowsize="0" offsamples="0" numslices="16" numstacks="8" numquads="1"/>
  </visual>

  <asset>
    <texture type="skybox" builtin="flat" width="8" height="8" rgb1="0.85 0.89 0.94"
      rgb2="0.85 0.89 0.94"/>
    <texture name="squares" type="2d" builtin="checker" width="128" height="128"
      rgb1="0.72 0.73 0.75" rgb2="0.65 0.66 0.69"/>
    <material name="table" texture="squares" texrepeat="20 20" texuniform="true" specular="0"/>
  </asset>

  <worldbody>
    <light directional="true" pos="0.4 -0.2 1" dir="-0.2 0.2 -1" diffuse="0.5 0.5 0.5"
      specular="0.1 0.1 0.1" castshadow="false"/>
    <geom name="table" type="plane" size="1.5 1.5 0.1" material="table"/>
    <camera name="front" pos="0.66 -0.24 0.44" xyaxes="0.45 0.89 0 -0.46 0.23 0.86" fovy="48"/>
  </worldbody>
</mujoco>
