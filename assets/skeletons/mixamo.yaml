# MotionBuilder names: Mixamo, CMU (cgspeed), LAFAN1, Rokoko, OptiTrack, Perception Neuron.
left_hip: LeftUpLeg
left_knee: LeftLeg
left_ankle: LeftFoot
left_shoulder: LeftArm
left_elbow: LeftForeArm
left_wrist: LeftHand
right_hip: RightUpLeg
right_knee: RightLeg
right_ankle: RightFoot
right_shoulder: RightArm
right_elbow: RightForeArm
right_wrist: RightHand
