# The Unreal Engine mannequin.
left_hip: thigh_l
left_knee: calf_l
left_ankle: foot_l
left_shoulder: upperarm_l
left_elbow: lowerarm_l
left_wrist: hand_l
right_hip: thigh_r
right_knee: calf_r
right_ankle: foot_r
right_shoulder: upperarm_r
right_elbow: lowerarm_r
right_wrist: hand_r
