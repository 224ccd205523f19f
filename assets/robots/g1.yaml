# The Unitree G1's motors, and which of its bodies play which part.
model: g1.xml

# The variant: Unitree's g1_29dof_rev_1_0. Others have other hip gears, wrists or waists.
mode_machine: 5

# Torque (N m) and speed (rad/s) limits are Unitree's, from unitree_rl_gym. Armature (kg m^2) and the
# PD gains are the figures of BeyondMimic and HoloMotion: kp = armature * w^2,
# kd = 4 * armature * w, w = 20 pi.
#
# The curves are Unitree's tests of the motors N7520-14.3, N7520-22.5, N5020-16 and W4010-25, from
# unitree_rl_lab. The ankles and the waist's roll and pitch are each two N5020 on rods. Theirs has
# the 35 N m and 30 rad/s of the URDF in unitree_ros, and its knee at the N5020's share of that.
motors:
  - joints: ["*_hip_pitch_joint", "*_hip_yaw_joint", waist_yaw_joint]
    kp: 40.18
    kd: 2.558
    torque: 88
    speed: 32
    armature: 0.01018
    curve: {driving: 71, braking: 83.3, knee_speed: 22.63, no_load_speed: 35.52}
  - joints: ["*_hip_roll_joint", "*_knee_joint"]
    kp: 99.10
    kd: 6.309
    torque: 139
    speed: 20
    armature: 0.02510
    curve: {driving: 111, braking: 131, knee_speed: 14.5, no_load_speed: 22.7}
  - joints: ["*_ankle_*_joint", waist_roll_joint, waist_pitch_joint]
    kp: 28.50
    kd: 1.814
    torque: 50
    speed: 37
    armature: 0.00722
    curve: {driving: 35, knee_speed: 23, no_load_speed: 30}
  - joints: ["*_shoulder_*_joint", "*_elbow_joint", "*_wrist_roll_joint"]
    kp: 14.25
    kd: 0.907
    torque: 25
    speed: 37
    armature: 0.00361
    curve: {driving: 24.8, braking: 31.9, knee_speed: 30.86, no_load_speed: 40.13}
  - joints: ["*_wrist_pitch_joint", "*_wrist_yaw_joint"]
    kp: 16.78
    kd: 1.068
    torque: 5
    speed: 22
    armature: 0.00425
    curve: {driving: 4.8, braking: 8.6, knee_speed: 15.3, no_load_speed: 24.76}

# A relaxed stance, in radians. Joints that are not named are at zero.
default_pose:
  "*_hip_pitch_joint": -0.2
  "*_knee_joint": 0.42
  "*_ankle_pitch_joint": -0.22
  "*_shoulder_pitch_joint": 0.15
  left_shoulder_roll_joint: 0.25
  right_shoulder_roll_joint: -0.25
  "*_elbow_joint": 1.0

# "{side}" stands for left and right.
torso: torso_link
foot: "{side}_ankle_roll_link"
upper_arm: {body: "{side}_shoulder_yaw_link", axis: [0, 0, -1]}
forearm: {body: "{side}_elbow_link", axis: [1, 0, 0]}
hand: {body: "{side}_wrist_yaw_link", axis: [1, 0, 0]}

# The spheres that a foot stands on.
heel: ["{side}_heel_outer", "{side}_heel_inner"]
toe: ["{side}_toe_outer", "{side}_toe_inner"]

# The self-collisions that physics=fast keeps, so that a policy does not learn to cross its legs.
fast_pairs:
  - [left_foot, right_foot]
  - [left_foot, right_shin]
  - [left_shin, right_foot]
  - [left_shin, right_shin]
