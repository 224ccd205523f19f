<!--
  Unitree G1, 29 joints. Link offsets, masses, inertias, joint ranges and sole points are
  Unitree's published figures (see NOTICE). The shapes are primitives of about the right size.
  Motors and body roles are in g1.yaml; the floor and solver options are added on loading.
-->
<mujoco model="g1">
  <compiler angle="radian"/>

  <asset>
    <material name="shell" rgba="0.8 0.81 0.84 1"/>
    <material name="dark" rgba="0.2 0.21 0.24 1"/>
    <material name="visor" rgba="0.2 0.65 0.95 1"/>
  </asset>

  <!-- Contact bit 1 is the floor, and bit 2 the robot itself. Group 3 is not drawn.
       Pads give the hands and knees their true reach on the floor. -->
  <default>
    <geom material="shell"/>
    <default class="hull"><geom contype="2" conaffinity="3"/></default>
    <default class="foot"><geom contype="2" conaffinity="2" group="3"/></default>
    <default class="pad"><geom type="capsule" contype="0" conaffinity="1" material="dark"/></default>
    <default class="sole"><geom type="sphere" size="0.005" contype="0" conaffinity="1" group="3"/></default>
    <default class="trim">
      <geom contype="0" conaffinity="0"/>
      <default class="visor"><geom material="visor"/></default>
    </default>
  </default>

  <worldbody>
    <body name="pelvis" pos="0 0 0.793">
      <freejoint name="root"/>
      <inertial mass="3.813" pos="0 0 -0.07605"
        fullinertia="0.010549 0.0093089 0.0079184 0 2.1e-06 0"/>
      <geom name="pelvis" class="hull" type="sphere" size="0.068" pos="0 0 -0.075" material="dark"/>
      <body name="left_hip_pitch_link" pos="0 0.064452 -0.1027">
        <joint name="left_hip_pitch_joint" axis="0 1 0" range="-2.5307 2.8798"/>
        <inertial mass="1.35" pos="0.002741 0.047791 -0.02606"
          fullinertia="0.001811 0.0014193 0.0012812 3.68e-05 -3.44e-05 0.000171"/>
        <geom class="trim" type="cylinder" size="0.05" fromto="0 -0.01 0 0 0.05 0" material="dark"/>
        <body name="left_hip_roll_link" pos="0 0.052 -0.030465" euler="0 -0.1749 0">
          <joint name="left_hip_roll_joint" axis="1 0 0" range="-0.5236 2.9671"/>
          <inertial mass="1.52" pos="0.029812 -0.001045 -0.087934"
            fullinertia="0.0023773 0.0024123 0.0016595 -3.8e-06 -0.0003908 1.84e-05"/>
          <geom name="left_hip" class="hull" type="capsule" size="0.05" fromto="0.015 0 0 0.025 0 -0.09"/>
          <body name="left_hip_yaw_link" pos="0.025001 0 -0.12412">
            <joint name="left_hip_yaw_joint" axis="0 0 1" range="-2.7576 2.7576"/>
            <inertial mass="1.702" pos="-0.057709 -0.010981 -0.15078"
              fullinertia="0.0057774 0.0076124 0.003149 -0.0005411 -0.0023948 -0.0007072"/>
            <geom name="left_thigh" class="hull" type="capsule" size="0.05" fromto="0 0 -0.01 -0.06 0 -0.15"/>
            <body name="left_knee_link" pos="-0.078273 0.0021489 -0.17734" euler="0 0.1749 0">
              <joint name="left_knee_joint" axis="0 1 0" range="-0.087267 2.8798"/>
              <inertial mass="1.932" pos="0.005457 0.003964 -0.12074"
                fullinertia="0.011329 0.011277 0.0015168 4.8167e-05 -4.4897e-05 -0.0007146"/>
              <geom name="left_shin" class="hull" type="capsule" size="0.038" fromto="0.005 0 -0.04 0 0 -0.24"/>
              <geom name="left_kneecap" class="pad" size="0.036" fromto="0.026 0 0.006 0.012 0 -0.12" material="shell"/>
              <geom class="trim" type="cylinder" size="0.044" fromto="0 -0.046 0 0 0.046 0" material="dark"/>
              <body name="left_ankle_pitch_link" pos="0 -9.4445e-05 -0.30001">
                <joint name="left_ankle_pitch_joint" axis="0 1 0" range="-0.87267 0.5236"/>
                <inertial mass="0.074" pos="-0.007269 0 0.011137"
                  fullinertia="8.4e-06 1.89e-05 1.26e-05 0 -2.9e-06 0"/>
                <geom class="trim" type="sphere" size="0.027" pos="0 0 0" material="dark"/>
                <body name="left_ankle_roll_link" pos="0 0 -0.017558">
                  <joint name="left_ankle_roll_joint" axis="1 0 0" range="-0.2618 0.2618"/>
                  <inertial mass="0.608" pos="0.026505 0 -0.016425"
                    fullinertia="0.0002231 0.0016161 0.0016667 2e-07 8.9101e-05 -1e-07"/>
                  <geom name="left_foot" class="foot" type="capsule" size="0.028" fromto="-0.03 0 -0.006 0.1 0 -0.006"/>
                  <geom class="trim" type="box" size="0.095 0.034 0.007" pos="0.035 0 -0.028" material="dark"/>
                  <geom class="trim" type="ellipsoid" size="0.092 0.033 0.022" pos="0.033 0 -0.014" material="dark"/>
                  <geom name="left_heel_outer" class="sole" pos="-0.05 0.025 -0.03"/>
                  <geom name="left_heel_inner" class="sole" pos="-0.05 -0.025 -0.03"/>
                  <geom name="left_toe_outer" class="sole" pos="0.12 0.03 -0.03"/>
                  <geom name="left_toe_inner" class="sole" pos="0.12 -0.03 -0.03"/>
                </body>
              </body>
            </body>
          </body>
        </body>
      </body>
      <body name="right_hip_pitch_link" pos="0 -0.064452 -0.1027">
        <joint name="right_hip_pitch_joint" axis="0 1 0" range="-2.5307 2.8798"/>
        <inertial mass="1.35" pos="0.002741 -0.047791 -0.02606"
          fullinertia="0.001811 0.0014193 0.0012812 -3.68e-05 -3.44e-05 -0.000171"/>
        <geom class="trim" type="cylinder" size="0.05" fromto="0 0.01 0 0 -0.05 0" material="dark"/>
        <body name="right_hip_roll_link" pos="0 -0.052 -0.030465" euler="0 -0.1749 0">
          <joint name="right_hip_roll_joint" axis="1 0 0" range="-2.9671 0.5236"/>
          <inertial mass="1.52" pos="0.029812 0.001045 -0.087934"
            fullinertia="0.0023773 0.0024123 0.0016595 3.8e-06 -0.0003908 -1.84e-05"/>
          <geom name="right_hip" class="hull" type="capsule" size="0.05" fromto="0.015 0 0 0.025 0 -0.09"/>
          <body name="right_hip_yaw_link" pos="0.025001 0 -0.12412">
            <joint name="right_hip_yaw_joint" axis="0 0 1" range="-2.7576 2.7576"/>
            <inertial mass="1.702" pos="-0.057709 0.010981 -0.15078"
              fullinertia="0.0057774 0.0076124 0.003149 0.0005411 -0.0023948 0.0007072"/>
            <geom name="right_thigh" class="hull" type="capsule" size="0.05" fromto="0 0 -0.01 -0.06 0 -0.15"/>
            <body name="right_knee_link" pos="-0.078273 -0.0021489 -0.17734" euler="0 0.1749 0">
              <joint name="right_knee_joint" axis="0 1 0" range="-0.087267 2.8798"/>
              <inertial mass="1.932" pos="0.005457 -0.003964 -0.12074"
                fullinertia="0.011329 0.011277 0.0015168 -4.8239e-05 4.4897e-05 0.0007146"/>
              <geom name="right_shin" class="hull" type="capsule" size="0.038" fromto="0.005 0 -0.04 0 0 -0.24"/>
              <geom name="right_kneecap" class="pad" size="0.036" fromto="0.026 0 0.006 0.012 0 -0.12" material="shell"/>
              <geom class="trim" type="cylinder" size="0.044" fromto="0 0.046 0 0 -0.046 0" material="dark"/>
              <body name="right_ankle_pitch_link" pos="0 9.4445e-05 -0.30001">
                <joint name="right_ankle_pitch_joint" axis="0 1 0" range="-0.87267 0.5236"/>
                <inertial mass="0.074" pos="-0.007269 0 0.011137"
                  fullinertia="8.4e-06 1.89e-05 1.26e-05 0 -2.9e-06 0"/>
                <geom class="trim" type="sphere" size="0.027" pos="0 0 0" material="dark"/>
                <body name="right_ankle_roll_link" pos="0 0 -0.017558">
                  <joint name="right_ankle_roll_joint" axis="1 0 0" range="-0.2618 0.2618"/>
                  <inertial mass="0.608" pos="0.026505 0 -0.016425"
                    fullinertia="0.0002231 0.0016161 0.0016667 -2e-07 8.9101e-05 1e-07"/>
                  <geom name="right_foot" class="foot" type="capsule" size="0.028" fromto="-0.03 0 -0.006 0.1 0 -0.006"/>
                  <geom class="trim" type="box" size="0.095 0.034 0.007" pos="0.035 0 -0.028" material="dark"/>
                  <geom class="trim" type="ellipsoid" size="0.092 0.033 0.022" pos="0.033 0 -0.014" material="dark"/>
                  <geom name="right_heel_outer" class="sole" pos="-0.05 -0.025 -0.03"/>
                  <geom name="right_heel_inner" class="sole" pos="-0.05 0.025 -0.03"/>
                  <geom name="right_toe_outer" class="sole" pos="0.12 -0.03 -0.03"/>
                  <geom name="right_toe_inner" class="sole" pos="0.12 0.03 -0.03"/>
                </body>
              </body>
            </body>
          </body>
        </body>
      </body>
      <body name="waist_yaw_link">
        <joint name="waist_yaw_joint" axis="0 0 1" range="-2.618 2.618"/>
        <inertial mass="0.214" pos="0.003494 0.000233 0.018034"
          fullinertia="0.00010673 0.00010422 0.0001625 2.703e-06 -7.631e-06 -2.01e-07"/>
        <geom class="trim" type="cylinder" size="0.05" fromto="0 0 -0.03 0 0 0.07" material="dark"/>
        <body name="waist_roll_link" pos="-0.0039635 0 0.044">
          <joint name="waist_roll_joint" axis="1 0 0" range="-0.52 0.52"/>
          <inertial mass="0.086" pos="0 2.3e-05 0"
            fullinertia="7.079e-06 6.339e-06 8.245e-06 0 0 0"/>
          <body name="torso_link">
            <joint name="waist_pitch_joint" axis="0 1 0" range="-0.52 0.52"/>
            <inertial mass="7.818" pos="0.00203158 0.000339683 0.184568"
              fullinertia="0.1217 0.10983 0.027522 3.1109e-05 -0.0037423 -1.5507e-05"/>
            <geom name="chest_left" class="hull" type="capsule" size="0.07" fromto="0.005 0.02 0.1 0.005 0.035 0.23"/>
            <geom name="chest_right" class="hull" type="capsule" size="0.07" fromto="0.005 -0.02 0.1 0.005 -0.035 0.23"/>
            <geom class="trim" type="ellipsoid" size="0.082 0.098 0.125" pos="0.008 0 0.185"/>
            <geom class="trim" type="cylinder" size="0.028" fromto="0 0 0.28 0 0 0.36" material="dark"/>
            <geom name="head" class="hull" type="capsule" size="0.06" fromto="0.012 0 0.385 0.008 0 0.42" material="dark"/>
            <geom class="visor" type="ellipsoid" size="0.035 0.047 0.05" pos="0.044 0 0.4"/>
            <body name="left_shoulder_pitch_link" pos="0.0039563 0.10022 0.24778" euler="0.279309 0 -0.000199">
              <joint name="left_shoulder_pitch_joint" axis="0 1 0" range="-3.0892 2.6704"/>
              <inertial mass="0.718" pos="0 0.035892 -0.011628"
                fullinertia="0.0004291 0.000453 0.000423 -9.2e-06 6.4e-06 2.26e-05"/>
              <geom class="trim" type="sphere" size="0.045" pos="0 0.035 -0.01" material="dark"/>
              <body name="left_shoulder_roll_link" pos="0 0.038 -0.013831" euler="-0.279251 0 0">
                <joint name="left_shoulder_roll_joint" axis="1 0 0" range="-1.5882 2.2515"/>
                <inertial mass="0.643" pos="-0.000227 0.00727 -0.063243"
                  fullinertia="0.0006177 0.0006912 0.0003894 -1e-06 8.7e-06 -5.3e-06"/>
                <body name="left_shoulder_yaw_link" pos="0 0.00624 -0.1032">
                  <joint name="left_shoulder_yaw_joint" axis="0 0 1" range="-2.618 2.618"/>
                  <inertial mass="0.734" pos="0.010773 -0.002949 -0.072009"
                    fullinertia="0.0009988 0.0010605 0.0004354 7.9e-06 0.0001412 -2.86e-05"/>
                  <geom name="left_upper_arm" class="hull" type="capsule" size="0.032" fromto="0 0 0.06 0.008 0 -0.06"/>
                  <body name="left_elbow_link" pos="0.015783 0 -0.080518">
                    <joint name="left_elbow_joint" axis="0 1 0" range="-1.0472 2.0944"/>
                    <inertial mass="0.6" pos="0.064956 0.004454 -0.010062"
                      fullinertia="0.0002891 0.0004152 0.0004197 6.53e-05 1.72e-05 -5.6e-06"/>
                    <geom name="left_forearm" class="hull" type="capsule" size="0.029" fromto="0.02 0 -0.01 0.12 0 -0.01"/>
                    <geom class="trim" type="cylinder" size="0.033" fromto="0 -0.034 0 0 0.034 0" material="dark"/>
                    <body name="left_wrist_roll_link" pos="0.1 0.00188791 -0.01">
                      <joint name="left_wrist_roll_joint" axis="1 0 0" range="-1.97222 1.97222"/>
                      <inertial mass="0.085445" pos="0.0171394 0.000537591 4.8864e-07"
                        fullinertia="4.8215e-05 3.7229e-05 5.4821e-05 -4.245e-06 5e-09 -1e-09"/>
                      <body name="left_wrist_pitch_link" pos="0.038 0 0">
                        <joint name="left_wrist_pitch_joint" axis="0 1 0" range="-1.61443 1.61443"/>
                        <inertial mass="0.48405" pos="0.0229999 -0.00111685 -0.00111658"
                          fullinertia="0.0001658 0.00042954 0.00042954 -1.2312e-05 1.2317e-05 8.14e-07"/>
                        <geom class="trim" type="capsule" size="0.026" fromto="0 0 0 0.04 0 0"/>
                        <body name="left_wrist_yaw_link" pos="0.046 0 0">
                          <joint name="left_wrist_yaw_joint" axis="0 0 1" range="-1.61443 1.61443"/>
                          <inertial mass="0.254576" pos="0.0708244 0.000191745 0.00161742"
                            fullinertia="0.00015045 0.00064311 0.00056011 3.7603e-05 -2.954e-06 3.775e-06"/>
                          <geom name="left_hand" class="hull" type="capsule" size="0.024" fromto="0.04 0 0 0.125 0 0" material="dark"/>
                          <geom name="left_fingers" class="pad" size="0.018" fromto="0.09 0.005 -0.02 0.155 -0.028 -0.022"/>
                          <geom name="left_thumb" class="pad" size="0.018" fromto="0.118 -0.012 0.045 0.157 -0.028 0.016"/>
                        </body>
                      </body>
                    </body>
                  </body>
                </body>
              </body>
            </body>
            <body name="right_shoulder_pitch_link" pos="0.0039563 -0.10021 0.24778" euler="-0.279309 0 0.000199">
              <joint name="right_shoulder_pitch_joint" axis="0 1 0" range="-3.0892 2.6704"/>
              <inertial mass="0.718" pos="0 -0.035892 -0.011628"
                fullinertia="0.0004291 0.000453 0.000423 9.2e-06 6.4e-06 -2.26e-05"/>
              <geom class="trim" type="sphere" size="0.045" pos="0 -0.035 -0.01" material="dark"/>
              <body name="right_shoulder_roll_link" pos="0 -0.038 -0.013831" euler="0.279251 0 0">
                <joint name="right_shoulder_roll_joint" axis="1 0 0" range="-2.2515 1.5882"/>
                <inertial mass="0.643" pos="-0.000227 -0.00727 -0.063243"
                  fullinertia="0.0006177 0.0006912 0.0003894 1e-06 8.7e-06 5.3e-06"/>
                <body name="right_shoulder_yaw_link" pos="0 -0.00624 -0.1032">
                  <joint name="right_shoulder_yaw_joint" axis="0 0 1" range="-2.618 2.618"/>
                  <inertial mass="0.734" pos="0.010773 0.002949 -0.072009"
                    fullinertia="0.0009988 0.0010605 0.0004354 -7.9e-06 0.0001412 2.86e-05"/>
                  <geom name="right_upper_arm" class="hull" type="capsule" size="0.032" fromto="0 0 0.06 0.008 0 -0.06"/>
                  <body name="right_elbow_link" pos="0.015783 0 -0.080518">
                    <joint name="right_elbow_joint" axis="0 1 0" range="-1.0472 2.0944"/>
                    <inertial mass="0.6" pos="0.064956 -0.004454 -0.010062"
                      fullinertia="0.0002891 0.0004152 0.0004197 -6.53e-05 1.72e-05 5.6e-06"/>
                    <geom name="right_forearm" class="hull" type="capsule" size="0.029" fromto="0.02 0 -0.01 0.12 0 -0.01"/>
                    <geom class="trim" type="cylinder" size="0.033" fromto="0 0.034 0 0 -0.034 0" material="dark"/>
                    <body name="right_wrist_roll_link" pos="0.1 -0.00188791 -0.01">
                      <joint name="right_wrist_roll_joint" axis="1 0 0" range="-1.97222 1.97222"/>
                      <inertial mass="0.085445" pos="0.0171394 -0.000537591 4.8864e-07"
                        fullinertia="4.8215e-05 3.7229e-05 5.4821e-05 4.245e-06 5e-09 1e-09"/>
                      <body name="right_wrist_pitch_link" pos="0.038 0 0">
                        <joint name="right_wrist_pitch_joint" axis="0 1 0" range="-1.61443 1.61443"/>
                        <inertial mass="0.48405" pos="0.0229999 0.00111685 -0.00111658"
                          fullinertia="0.0001658 0.00042954 0.00042954 1.2312e-05 1.2317e-05 -8.14e-07"/>
                        <geom class="trim" type="capsule" size="0.026" fromto="0 0 0 0.04 0 0"/>
                        <body name="right_wrist_yaw_link" pos="0.046 0 0">
                          <joint name="right_wrist_yaw_joint" axis="0 0 1" range="-1.61443 1.61443"/>
                          <inertial mass="0.254576" pos="0.0708244 -0.000191745 0.00161742"
                            fullinertia="0.00015045 0.00064311 0.00056011 -3.7603e-05 -2.954e-06 -3.775e-06"/>
                          <geom name="right_hand" class="hull" type="capsule" size="0.024" fromto="0.04 0 0 0.125 0 0" material="dark"/>
                          <geom name="right_fingers" class="pad" size="0.018" fromto="0.09 -0.005 -0.02 0.155 0.028 -0.022"/>
                          <geom name="right_thumb" class="pad" size="0.018" fromto="0.118 0.012 0.045 0.157 0.028 0.016"/>
                        </body>
                      </body>
                    </body>
                  </body>
                </body>
              </body>
            </body>
          </body>
        </body>
      </body>
    </body>
  </worldbody>

  <!-- Neighbours across a compound joint, whose shapes overlap by design. -->
  <contact>
    <exclude body1="pelvis" body2="torso_link"/>
    <exclude body1="pelvis" body2="left_hip_roll_link"/>
    <exclude body1="left_knee_link" body2="left_ankle_roll_link"/>
    <exclude body1="left_elbow_link" body2="left_wrist_yaw_link"/>
    <exclude body1="pelvis" body2="right_hip_roll_link"/>
    <exclude body1="right_knee_link" body2="right_ankle_roll_link"/>
    <exclude body1="right_elbow_link" body2="right_wrist_yaw_link"/>
  </contact>
</mujoco>
