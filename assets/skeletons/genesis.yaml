# Daz Genesis 3 and 8.
left_hip: lThighBend
left_knee: lShin
left_ankle: lFoot
left_shoulder: lShldrBend
left_elbow: lForearmBend
left_wrist: lHand
right_hip: rThighBend
right_knee: rShin
right_ankle: rFoot
right_shoulder: rShldrBend
right_elbow: rForearmBend
right_wrist: rHand
