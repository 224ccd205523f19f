<!--
  Universal Robots UR5e with a parallel gripper. Link frames, masses, inertias, ranges and torque
  limits are the maker's published figures (see NOTICE). The shapes, the servo gains, the armature
  and the whole gripper are simgym's own. The world frame is the base frame of the DH table.
-->
<mujoco model="ur5e">
  <compiler angle="radian"/>

  <!-- Contact bit 1 is an object, and bit 2 the robot, which does not collide with itself. -->
  <default>
    <default class="housing">
      <geom type="cylinder" rgba="0.42 0.44 0.47 1" contype="0" conaffinity="0"/>
      <default class="cap"><geom rgba="0.49 0.68 0.82 1"/></default>
      <default class="tube"><geom rgba="0.8 0.81 0.83 1"/></default>
      <default class="dark"><geom type="box" rgba="0.17 0.18 0.2 1"/></default>
    </default>
    <default class="large">
      <joint axis="0 0 1" range="-6.283185 6.283185" armature="1.9"
        actuatorfrcrange="-150 150" actuatorgravcomp="true"/>
      <position kp="6500" kv="290" forcerange="-150 150" inheritrange="1"/>
      <default class="small">
        <joint armature="0.2" actuatorfrcrange="-28 28"/>
        <position kp="560" kv="25" forcerange="-28 28"/>
      </default>
    </default>
    <default class="finger">
      <joint type="slide" range="-0.002 0.0445" armature="1" solreflimit="0.02 1" solimplimit="0.99 0.99 0.001"/>
      <geom type="box" size="0.005 0.011 0.04" rgba="0.8 0.81 0.83 1" contype="2" conaffinity="0" mass="0.04"/>
    </default>
  </default>

  <worldbody>
    <body name="base" childclass="housing">
      <inertial mass="4" pos="0 0 0" diaginertia="0.004433 0.004433 0.0072"/>
      <geom size="0.0755" fromto="0 0 0 0 0 0.025"/>
      <body name="shoulder_link" pos="0 0 0.1625" gravcomp="1">
        <joint name="shoulder_pan_joint" class="large"/>
        <inertial mass="3.761" pos="0 -0.00193 -0.02561" diaginertia="0.0102675 0.0102675 0.00666"/>
        <geom size="0.06" fromto="0 0 -0.14 0 0 0.06"/>
        <geom class="cap" size="0.056" fromto="0 0 0.06 0 0 0.074"/>
        <body name="upper_arm_link" quat="1 1 0 0" gravcomp="1">
          <joint name="shoulder_lift_joint" class="large"/>
          <inertial mass="8.058" pos="-0.2125 0 0.11336" diaginertia="0.0151074 0.133886 0.133886"/>
          <geom size="0.059" fromto="0 0 0 0 0 0.195"/>
          <geom class="cap" size="0.055" fromto="0 0 0.195 0 0 0.209"/>
          <geom class="tube" type="capsule" size="0.046" fromto="0 0 0.138 -0.425 0 0.138" contype="2"/>
          <geom size="0.058" fromto="-0.425 0 0.068 -0.425 0 0.195"/>
          <geom class="cap" size="0.054" fromto="-0.425 0 0.195 -0.425 0 0.209"/>
          <body name="forearm_link" pos="-0.425 0 0" gravcomp="1">
            <joint name="elbow_joint" class="large" range="-3.141593 3.141593"/>
            <inertial mass="2.846" pos="-0.2422 0 0.0265" diaginertia="0.004095 0.0312094 0.0312094"/>
            <geom size="0.055" fromto="0 0 -0.04 0 0 0.066"/>
            <geom class="tube" type="capsule" size="0.037" fromto="0 0 0.007 -0.3922 0 0.007" contype="2"/>
            <geom size="0.041" fromto="-0.3922 0 -0.04 -0.3922 0 0.075"/>
            <geom class="cap" size="0.038" fromto="-0.3922 0 -0.052 -0.3922 0 -0.04"/>
            <body name="wrist_1_link" pos="-0.3922 0 0.1333" gravcomp="1">
              <joint name="wrist_1_joint" class="small"/>
              <inertial mass="1.37" pos="0 -0.01634 -0.0018" diaginertia="0.0025599 0.0025599 0.0021942"/>
              <geom class="tube" size="0.038" fromto="0 0 -0.06 0 0 0"/>
              <geom size="0.041" fromto="0 -0.052 0 0 0.045 0"/>
              <geom class="cap" size="0.038" fromto="0 0.045 0 0 0.057 0"/>
              <body name="wrist_2_link" pos="0 -0.0997 0" quat="1 1 0 0" gravcomp="1">
                <joint name="wrist_2_joint" class="small"/>
                <inertial mass="1.3" pos="0 0.01634 -0.0018" diaginertia="0.0025599 0.0025599 0.0021942"/>
                <geom class="tube" size="0.038" fromto="0 0 -0.05 0 0 0"/>
                <geom size="0.041" fromto="0 -0.045 0 0 0.06 0" contype="2"/>
                <geom class="cap" size="0.038" fromto="0 -0.057 0 0 -0.045 0"/>
                <body name="wrist_3_link" pos="0 0.0996 0" quat="1 -1 0 0" gravcomp="1">
                  <joint name="wrist_3_joint" class="small"/>
                  <inertial mass="0.365" pos="0 0 -0.001159" diaginertia="9.89041e-5 9.89041e-5 1.32117e-4"/>
                  <geom class="tube" size="0.037" fromto="0 0 -0.04 0 0 0.02"/>
                  <site name="flange" group="4"/>
                  <body name="gripper" gravcomp="1">
                    <geom name="palm" class="dark" contype="2" size="0.054 0.022 0.03" pos="0 0 0.05" mass="0.8"/>
                    <geom name="camera" class="dark" size="0.02 0.024 0.01" pos="0 -0.046 0.032" mass="0.05"/>
                    <site name="tool" pos="0 0 0.148" group="4"/>
                    <camera name="wrist_image" pos="0 -0.062 0.045" xyaxes="1 0 0 0 -1 0.2" fovy="80"/>
                    <body name="left_finger" pos="0.005 0 0.12" gravcomp="1">
                      <joint name="left_finger_joint" class="finger" axis="1 0 0"/>
                      <geom name="left_finger" class="finger"/>
                    </body>
                    <body name="right_finger" pos="-0.005 0 0.12" gravcomp="1">
                      <joint name="right_finger_joint" class="finger" axis="-1 0 0"/>
                      <geom name="right_finger" class="finger"/>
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

  <equality>
    <joint name="finger_gear" joint1="left_finger_joint" joint2="right_finger_joint" solref="0.02 1" solimp="0.99 0.99 0.001"/>
  </equality>

  <!-- The gear splits the gripper's 40 N between the fingers. -->
  <actuator>
    <position name="shoulder_pan" joint="shoulder_pan_joint" class="large"/>
    <position name="shoulder_lift" joint="shoulder_lift_joint" class="large"/>
    <position name="elbow" joint="elbow_joint" class="large"/>
    <position name="wrist_1" joint="wrist_1_joint" class="small"/>
    <position name="wrist_2" joint="wrist_2_joint" class="small"/>
    <position name="wrist_3" joint="wrist_3_joint" class="small"/>
    <position name="gripper" joint="left_finger_joint" kp="6000" kv="120" forcerange="-40 40" ctrlrange="0 0.0425"/>
  </actuator>
</mujoco>
