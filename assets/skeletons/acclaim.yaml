# CMU's original ASF bone names.
left_hip: lfemur
left_knee: ltibia
left_ankle: lfoot
left_shoulder: lhumerus
left_elbow: lradius
left_wrist: lwrist
right_hip: rfemur
right_knee: rtibia
right_ankle: rfoot
right_shoulder: rhumerus
right_elbow: rradius
right_wrist: rwrist
