model: robot.xml
motors:
- joints: [n1]
  kp: 50.0
  kd: 3.2
  torque: 60.0
  speed: 20.0
  armature: 0.0127
  damping: 0.0
  friction: 0.0
- joints: [n2, n3]
  kp: 13.0
  kd: 0.832
  torque: 8.0
  speed: 20.0
  armature: 0.00329
  damping: 0.0
  friction: 0.0
- joints: [n10, n11, n12, n13, n20, n21, n22, n23]
  kp: 13.0
  kd: 0.832
  torque: 20.0
  speed: 20.0
  armature: 0.00329
  damping: 0.0
  friction: 0.0
- joints: [n4, n6, n14, n16]
  kp: 45.0
  kd: 2.88
  torque: 60.0
  speed: 20.0
  armature: 0.0114
  damping: 0.0
  friction: 0.0
- joints: [n5, n15]
  kp: 86.0
  kd: 5.5
  torque: 60.0
  speed: 20.0
  armature: 0.0218
  damping: 0.0
  friction: 0.0
- joints: [n7, n17]
  kp: 86.0
  kd: 5.5
  torque: 120.0
  speed: 20.0
  armature: 0.0218
  damping: 0.0
  friction: 0.0
- joints: [n8, n9, n18, n19]
  kp: 34.0
  kd: 2.18
  torque: 60.0
  speed: 20.0
  armature: 0.00861
  damping: 0.0
  friction: 0.0
default_pose: {n10: 0.15, n11: 0.24, n12: -0.07, n13: -0.55, n20: 0.15, n21: -0.24, n22: 0.07, n23: -0.55, n4: -0.21, n7: 0.42, n8: -0.21, n14: -0.21, n17: 0.42, n18: -0.21}
torso: n1
hip: [n4, n14]
foot: [n9, n19]
upper_arm:
  body: [n12, n22]
  axis:
  - [0.0, 0.0, -1.0]
  - [0.0, 0.0, -1.0]
forearm:
  body: [n13, n23]
  axis:
  - [0.0, 0.0, -1.0]
  - [0.0, 0.0, -1.0]
hand:
  body: [n13, n23]
  axis:
  - [0.0, 0.0, -1.0]
  - [0.0, 0.0, -1.0]
fast_pairs:
- [simgym_left_foot, simgym_right_foot]
- [simgym_left_foot, simgym_right_shin]
- [simgym_left_shin, simgym_right_foot]
- [simgym_left_shin, simgym_right_shin]
no_contact: []
