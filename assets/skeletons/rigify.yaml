# Blender's Rigify.
left_hip: thigh.L
left_knee: shin.L
left_ankle: foot.L
left_shoulder: upper_arm.L
left_elbow: forearm.L
left_wrist: hand.L
right_hip: thigh.R
right_knee: shin.R
right_ankle: foot.R
right_shoulder: upper_arm.R
right_elbow: forearm.R
right_wrist: hand.R
