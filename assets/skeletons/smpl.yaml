# SMPL bodies exported as BVH, with one-letter sides.
left_hip: L_Hip
left_knee: L_Knee
left_ankle: L_Ankle
left_shoulder: L_Shoulder
left_elbow: L_Elbow
left_wrist: L_Wrist
right_hip: R_Hip
right_knee: R_Knee
right_ankle: R_Ankle
right_shoulder: R_Shoulder
right_elbow: R_Elbow
right_wrist: R_Wrist
