# Unity's humanoid rig and VRM.
left_hip: LeftUpperLeg
left_knee: LeftLowerLeg
left_ankle: LeftFoot
left_shoulder: LeftUpperArm
left_elbow: LeftLowerArm
left_wrist: LeftHand
right_hip: RightUpperLeg
right_knee: RightLowerLeg
right_ankle: RightFoot
right_shoulder: RightUpperArm
right_elbow: RightLowerArm
right_wrist: RightHand
