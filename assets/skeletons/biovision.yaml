# The original BVH names: 3ds Max, Xsens, 100STYLE. The shoulder is the upper arm.
left_hip: LeftHip
left_knee: LeftKnee
left_ankle: LeftAnkle
left_shoulder: LeftShoulder
left_elbow: LeftElbow
left_wrist: LeftWrist
right_hip: RightHip
right_knee: RightKnee
right_ankle: RightAnkle
right_shoulder: RightShoulder
right_elbow: RightElbow
right_wrist: RightWrist
