# The map of the robot that g1_23.py writes. The soles are found from its feet's meshes.
model: g1_23.xml

motors:
  - {joints: ["*_hip_pitch_*", "*_hip_yaw_*", "waist_*"], kp: 40.18, kd: 2.558, torque: 88, speed: 32, armature: 0.01018}
  - {joints: ["*_hip_roll_*", "*_knee_*"], kp: 99.10, kd: 6.309, torque: 139, speed: 20, armature: 0.02510}
  - {joints: "*_ankle_*", kp: 28.50, kd: 1.814, torque: 50, speed: 37, armature: 0.00722}
  - {joints: "*", kp: 14.25, kd: 0.907, torque: 25, speed: 37, armature: 0.00361}

default_pose:
  "*_hip_pitch_joint": -0.2
  "*_knee_joint": 0.42
  "*_ankle_pitch_joint": -0.22
  "*_shoulder_pitch_joint": 0.15
  left_shoulder_roll_joint: 0.25
  right_shoulder_roll_joint: -0.25
  "*_elbow_joint": 1.0

torso: torso_link
foot: "{side}_ankle_roll_link"
upper_arm: {body: "{side}_shoulder_yaw_link", axis: [0, 0, -1]}
forearm: {body: "{side}_elbow_link", axis: [1, 0, 0]}
hand: {body: "{side}_wrist_roll_link", axis: [1, 0, 0]}
