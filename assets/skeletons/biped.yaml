# 3ds Max Biped and Character Creator.
left_hip: L_Thigh
left_knee: L_Calf
left_ankle: L_Foot
left_shoulder: L_UpperArm
left_elbow: L_Forearm
left_wrist: L_Hand
right_hip: R_Thigh
right_knee: R_Calf
right_ankle: R_Foot
right_shoulder: R_UpperArm
right_elbow: R_Forearm
right_wrist: R_Hand
