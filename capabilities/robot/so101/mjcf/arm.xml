<!--
  The SO-101 arm, drawn with primitives. Metres, kilograms and radians.

  Its frames, inertias, joints and actuators are figures read from
  Simulation/SO101/so101_new_calib.xml in TheRobotStudio/SO-ARM100 (Apache-2.0), at commit
  fda892cba81032c46c40976a48c9ceadbf40a9ca. The fingertips were measured from that model's meshes.
  The other shapes and the camera are approximations.
-->
<mujoco model="so101">
  <compiler angle="radian"/>

  <asset>
    <material name="printed" rgba="0.98 0.78 0.14 1" specular="0.15"/>
    <material name="servo" rgba="0.11 0.11 0.12 1" specular="0.3"/>
  </asset>

  <default>
    <default class="so101">
      <joint axis="0 0 1" damping="0.6" frictionloss="0.052" armature="0.028"/>
      <position kp="998.22" kv="2.731" forcerange="-3.35 3.35" inheritrange="1"/>
      <!-- The servos squeeze with about 40 N, which would sink into MuJoCo's default contacts. -->
      <geom type="box" material="printed" priority="1" solref="0.005 1" solimp="0.97 0.995 0.001"/>
      <default class="printed"/>
      <default class="servo">
        <geom material="servo"/>
      </default>
      <default class="finger">
        <geom condim="4" friction="1 0.005 0.0001"/>
      </default>
      <default class="trim">
        <geom contype="0" conaffinity="0"/>
        <default class="hub">
          <geom type="cylinder" size="0.012 0.0032"/>
        </default>
      </default>
    </default>
  </default>

  <worldbody>
    <body name="base" pos="0 0 0" quat="1 0 0 0" childclass="so101">
      <inertial mass="0.147" pos="0.0137179 -5.2e-05 0.0334843"
        fullinertia="0.000114686 0.000136117 0.000130364 -4.59787e-07 4.97151e-06 9.75275e-08"/>
      <geom class="printed" pos="0.012 0 0.006" size="0.043 0.0555 0.006"/>
      <geom class="printed" pos="-0.002 0 0.038" size="0.026 0.026 0.03"/>
      <geom class="servo" pos="0.0263 0 0.044" size="0.0227 0.0124 0.0165"/>
      <body name="shoulder" pos="0.0388353 0 0.0624" quat="0 0 -1 0">
        <joint name="shoulder_pan" range="-1.919862 1.919862"/>
        <inertial mass="0.100006" pos="-0.0307604 -1.67e-05 -0.0252713"
          fullinertia="8.3759e-05 8.10403e-05 2.39783e-05 7.55525e-08 -1.16342e-06 1.54663e-07"/>
        <geom class="printed" pos="-0.019 0 -0.008" size="0.031 0.02 0.004"/>
        <geom class="printed" pos="-0.04 0 0.018" size="0.007 0.02 0.027"/>
        <geom class="printed" pos="-0.019 0 0.0425" size="0.028 0.014 0.003"/>
        <geom class="printed" pos="-0.0304 0 -0.022" size="0.016 0.02 0.011"/>
        <geom class="servo" pos="-0.0304 0 -0.0417" size="0.0124 0.018 0.0227"/>
        <body name="upper_arm" pos="-0.0303992 -0.0182778 -0.0542" quat="0.5 -0.5 -0.5 -0.5">
          <joint name="shoulder_lift" range="-1.745329 1.745329"/>
          <inertial mass="0.103" pos="-0.0898471 -0.0083822 0.0184089"
            fullinertia="4.08002e-05 0.000147318 0.000142487 -1.97819e-05 -4.03016e-08 8.97326e-09"/>
          <geom class="printed" pos="-0.028 0 -0.004" size="0.028 0.012 0.003"/>
          <geom class="printed" pos="-0.028 0 0.0406" size="0.028 0.012 0.003"/>
          <geom class="hub" pos="0 0 -0.004"/>
          <geom class="hub" pos="0 0 0.0406"/>
          <geom class="printed" pos="-0.066 0 0.0183" size="0.014 0.012 0.0253"/>
          <geom class="printed" pos="-0.103 0 0.0183" size="0.025 0.012 0.02"/>
          <geom class="servo" pos="-0.11257 -0.0155 0.0183" size="0.0124 0.0227 0.018"/>
          <body name="lower_arm" pos="-0.11257 -0.028 0" quat="0.7071068 0 0 0.7071068">
            <joint name="elbow_flex" range="-1.69 1.69"/>
            <inertial mass="0.104" pos="-0.0980701 0.0032438 0.0182831"
              fullinertia="2.87438e-05 0.000159844 0.00014529 7.41152e-06 1.26409e-06 -4.90188e-08"/>
            <geom class="printed" pos="-0.028 0 -0.004" size="0.028 0.012 0.003"/>
            <geom class="printed" pos="-0.028 0 0.0406" size="0.028 0.012 0.003"/>
            <geom class="hub" pos="0 0 -0.004"/>
            <geom class="hub" pos="0 0 0.0406"/>
            <geom class="printed" pos="-0.07 0 0.0183" size="0.018 0.012 0.0253"/>
            <geom class="printed" pos="-0.101 0.0052 0.0183" size="0.014 0.016 0.021"/>
            <geom class="servo" pos="-0.1224 0.0052 0.0183" size="0.0227 0.0124 0.018"/>
            <body name="wrist" pos="-0.1349 0.0052 0" quat="0.7071068 0 0 -0.7071068">
              <joint name="wrist_flex" range="-1.658063 1.658063"/>
              <inertial mass="0.079" pos="-0.0001033 -0.0386143 0.0281156"
                fullinertia="3.68263e-05 2.5391e-05 2.1e-05 1.7893e-08 -5.28128e-08 3.6412e-06"/>
              <geom class="printed" pos="0 -0.014 -0.004" size="0.012 0.014 0.003"/>
              <geom class="printed" pos="0 -0.014 0.0406" size="0.012 0.014 0.003"/>
              <geom class="hub" pos="0 0 -0.004"/>
              <geom class="hub" pos="0 0 0.0406"/>
              <geom class="printed" pos="0 -0.03 0.0183" size="0.016 0.007 0.0275"/>
              <geom class="servo" pos="0 -0.044 0.0306" size="0.0124 0.016 0.0227"/>
              <body name="gripper" pos="0 -0.0611 0.0181" quat="0.0172091 -0.0172091 0.7068973 0.7068973">
                <joint name="wrist_roll" range="-2.743847 2.841206"/>
                <inertial mass="0.087" pos="0.0002136 0.0002451 -0.025187"
                  fullinertia="2.75087e-05 4.33657e-05 3.45059e-05 -3.35241e-07 -5.7352e-06 -5.17847e-08"/>
                <geom class="printed" pos="-0.002 0 -0.005" size="0.03 0.021 0.005"/>
                <geom class="servo" pos="0.0077 0 -0.0234" size="0.0227 0.018 0.0124"/>
                <geom class="printed" pos="-0.025 0 -0.025" size="0.01 0.021 0.016"/>
                <geom class="printed" pos="-0.0225 0 -0.053" size="0.009 0.015 0.014"/>
                <geom class="printed" pos="-0.0175 0 -0.078" size="0.007 0.01 0.013"/>
                <geom class="finger" pos="-0.013 -0.0003 -0.0972" size="0.0051 0.0063 0.0072"/>
                <site name="tip" pos="-0.0079 -0.0002181 -0.0981274" quat="0.7071068 0 0.7071068 0" group="3"/>
                <geom class="trim" pos="0.002 0.038 -0.006" size="0.01 0.02 0.002" material="printed"/>
                <geom class="trim" pos="0.002 0.06 -0.012" size="0.016 0.016 0.004" material="servo" euler="-0.6 0 0"/>
                <camera name="wrist" pos="0.002 0.056 -0.018" euler="-0.6 0 0" fovy="75"/>
                <body name="moving_jaw" pos="0.0202 0.0188 -0.0234" quat="0.7071068 0.7071068 0 0">
                  <joint name="gripper" range="-0.174533 1.745329"/>
                  <inertial mass="0.012" pos="-0.001575 -0.0300244 0.0192755"
                    fullinertia="6.61427e-06 1.89032e-06 5.28738e-06 -3.19807e-07 -5.90717e-09 -1.09945e-07"/>
                  <geom class="printed" pos="0 -0.012 -0.0025" size="0.009 0.012 0.0025"/>
                  <geom class="printed" pos="0 -0.012 0.0403" size="0.009 0.012 0.0025"/>
                  <geom class="hub" pos="0 0 -0.0025"/>
                  <geom class="hub" pos="0 0 0.0403"/>
                  <geom class="printed" pos="0 -0.03 0.0189" size="0.009 0.008 0.0235"/>
                  <geom class="printed" pos="-0.003 -0.053 0.0189" size="0.0065 0.016 0.011"/>
                  <geom class="finger" pos="-0.0065 -0.0751 0.0189" size="0.0058 0.0069 0.0064"/>
                </body>
              </body>
            </body>
          </body>
        </body>
      </body>
    </body>
  </worldbody>

  <contact>
    <!-- MuJoCo lets a body collide with its parent when that parent is fixed to the world. -->
    <exclude body1="base" body2="shoulder"/>
  </contact>

  <actuator>
    <position class="so101" name="shoulder_pan" joint="shoulder_pan"/>
    <position class="so101" name="shoulder_lift" joint="shoulder_lift"/>
    <position class="so101" name="elbow_flex" joint="elbow_flex"/>
    <position class="so101" name="wrist_flex" joint="wrist_flex"/>
    <position class="so101" name="wrist_roll" joint="wrist_roll"/>
    <position class="so101" name="gripper" joint="gripper"/>
  </actuator>
</mujoco>
