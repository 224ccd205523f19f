# Daz Studio, Poser and Second Life.
left_hip: lThigh
left_knee: lShin
left_ankle: lFoot
left_shoulder: lShldr
left_elbow: lForeArm
left_wrist: lHand
right_hip: rThigh
right_knee: rShin
right_ankle: rFoot
right_shoulder: rShldr
right_elbow: rForeArm
right_wrist: rHand
