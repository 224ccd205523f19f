<!-- A seven-joint arm with a parallel gripper, made up for this example. -->
<robot name="seven">
  <material name="shell"><color rgba="0.86 0.87 0.89 1"/></material>
  <material name="trim"><color rgba="0.25 0.27 0.3 1"/></material>
  <link name="base">
    <inertial><origin xyz="0 0 0.05"/><mass value="4"/><inertia ixx="0.016" iyy="0.016" izz="0.008" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><origin xyz="0 0 0.04"/><geometry><cylinder radius="0.075" length="0.08"/></geometry><material name="trim"/></visual>
  </link>
  <link name="link1">
    <inertial><origin xyz="0 0 0.1"/><mass value="3"/><inertia ixx="0.012" iyy="0.012" izz="0.006" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><origin xyz="0 0 0.1"/><geometry><cylinder radius="0.055" length="0.2"/></geometry><material name="shell"/></visual>
  </link>
  <joint name="joint1" type="revolute">
    <parent link="base"/><child link="link1"/><origin xyz="0 0 0.08"/><axis xyz="0 0 1"/>
    <limit lower="-2.9" upper="2.9" effort="150" velocity="3"/>
  </joint>
  <link name="link2">
    <inertial><origin xyz="0 0 0.1"/><mass value="3"/><inertia ixx="0.012" iyy="0.012" izz="0.006" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><origin xyz="0 0 0.1"/><geometry><cylinder radius="0.05" length="0.2"/></geometry><material name="shell"/></visual>
    <visual><origin rpy="1.5708 0 0"/><geometry><cylinder radius="0.058" length="0.133"/></geometry><material name="trim"/></visual>
  </link>
  <joint name="joint2" type="revolute">
    <parent link="link1"/><child link="link2"/><origin xyz="0 0 0.2"/><axis xyz="0 1 0"/>
    <limit lower="-2.1" upper="2.1" effort="150" velocity="3"/>
  </joint>
  <link name="link3">
    <inertial><origin xyz="0 0 0.09"/><mass value="2.5"/><inertia ixx="0.01" iyy="0.01" izz="0.005" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><origin xyz="0 0 0.09"/><geometry><cylinder radius="0.045" length="0.18"/></geometry><material name="shell"/></visual>
  </link>
  <joint name="joint3" type="revolute">
    <parent link="link2"/><child link="link3"/><origin xyz="0 0 0.2"/><axis xyz="0 0 1"/>
    <limit lower="-2.9" upper="2.9" effort="100" velocity="3"/>
  </joint>
  <link name="link4">
    <inertial><origin xyz="0 0 0.1"/><mass value="2"/><inertia ixx="0.008" iyy="0.008" izz="0.004" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><origin xyz="0 0 0.1"/><geometry><cylinder radius="0.042" length="0.2"/></geometry><material name="shell"/></visual>
    <visual><origin rpy="1.5708 0 0"/><geometry><cylinder radius="0.05" length="0.115"/></geometry><material name="trim"/></visual>
  </link>
  <joint name="joint4" type="revolute">
    <parent link="link3"/><child link="link4"/><origin xyz="0 0 0.18"/><axis xyz="0 1 0"/>
    <limit lower="-2.6" upper="2.6" effort="100" velocity="3"/>
  </joint>
  <link name="link5">
    <inertial><origin xyz="0 0 0.08"/><mass value="1.5"/><inertia ixx="0.006" iyy="0.006" izz="0.003" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><origin xyz="0 0 0.08"/><geometry><cylinder radius="0.038" length="0.16"/></geometry><material name="shell"/></visual>
  </link>
  <joint name="joint5" type="revolute">
    <parent link="link4"/><child link="link5"/><origin xyz="0 0 0.2"/><axis xyz="0 0 1"/>
    <limit lower="-2.9" upper="2.9" effort="40" velocity="3"/>
  </joint>
  <link name="link6">
    <inertial><origin xyz="0 0 0.04"/><mass value="1"/><inertia ixx="0.004" iyy="0.004" izz="0.002" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><origin xyz="0 0 0.04"/><geometry><cylinder radius="0.035" length="0.08"/></geometry><material name="shell"/></visual>
    <visual><origin rpy="1.5708 0 0"/><geometry><cylinder radius="0.043" length="0.099"/></geometry><material name="trim"/></visual>
  </link>
  <joint name="joint6" type="revolute">
    <parent link="link5"/><child link="link6"/><origin xyz="0 0 0.16"/><axis xyz="0 1 0"/>
    <limit lower="-2.1" upper="2.1" effort="40" velocity="3"/>
  </joint>
  <link name="link7">
    <inertial><origin xyz="0 0 0.015"/><mass value="0.3"/><inertia ixx="0.0012" iyy="0.0012" izz="0.0006" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><origin xyz="0 0 0.015"/><geometry><cylinder radius="0.033" length="0.03"/></geometry><material name="shell"/></visual>
  </link>
  <joint name="joint7" type="revolute">
    <parent link="link6"/><child link="link7"/><origin xyz="0 0 0.08"/><axis xyz="0 0 1"/>
    <limit lower="-3.05" upper="3.05" effort="20" velocity="3"/>
  </joint>
  <link name="hand">
    <inertial><origin xyz="0 0 0.03"/><mass value="0.7"/><inertia ixx="0.0028" iyy="0.0028" izz="0.0014" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><origin xyz="0 0 0.025"/><geometry><box size="0.045 0.11 0.05"/></geometry><material name="trim"/></visual>
  </link>
  <joint name="flange" type="fixed"><parent link="link7"/><child link="hand"/><origin xyz="0 0 0.03"/></joint>
  <link name="left_finger">
    <inertial><origin xyz="0 0 0.04"/><mass value="0.05"/><inertia ixx="0.0002" iyy="0.0002" izz="0.0001" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><origin xyz="0 0.005 0.04"/><geometry><box size="0.022 0.01 0.08"/></geometry><material name="shell"/></visual>
  </link>
  <joint name="left_slide" type="prismatic">
    <parent link="hand"/><child link="left_finger"/><origin xyz="0 0 0.05"/><axis xyz="0 1 0"/>
    <limit lower="0" upper="0.045" effort="40" velocity="0.2"/>
  </joint>
  <link name="right_finger">
    <inertial><origin xyz="0 0 0.04"/><mass value="0.05"/><inertia ixx="0.0002" iyy="0.0002" izz="0.0001" ixy="0" ixz="0" iyz="0"/></inertial>
    <visual><origin xyz="0 -0.005 0.04"/><geometry><box size="0.022 0.01 0.08"/></geometry><material name="shell"/></visual>
  </link>
  <joint name="right_slide" type="prismatic">
    <parent link="hand"/><child link="right_finger"/><origin xyz="0 0 0.05"/><axis xyz="0 -1 0"/>
    <limit lower="0" upper="0.045" effort="40" velocity="0.2"/><mimic joint="left_slide"/>
  </joint>
</robot>
