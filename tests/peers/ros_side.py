"""An rclpy node that steers for five seconds once the robot runs, stops it, and reports."""

import json

import rclpy
from geometry_msgs.msg import Twist
from sensor_msgs.msg import JointState
from std_msgs.msg import Empty, String

rclpy.init()
node, joints, statuses = rclpy.create_node("pilot"), [], [{"mode": ""}]
node.create_subscription(JointState, "joint_states", joints.append, 10)
node.create_subscription(String, "simgym/status", lambda m: statuses.append(json.loads(m.data)), 10)
steering, stopping = (
    node.create_publisher(kind, name, 10)
    for kind, name in ((Twist, "cmd_vel"), (Empty, "simgym/stop"))
)
twist = Twist()
twist.linear.x = 0.6
node.create_timer(
    0.1, lambda: stopping.publish(Empty()) if len(joints) > 250 else steering.publish(twist)
)
while statuses[-1]["mode"] != "damping":
    rclpy.spin_once(node, timeout_sec=0.1)
    if statuses[-1]["mode"] != "running":
        del joints[:-1]
        continue
    knees = [one.position[one.name.index("left_knee_joint")] for one in joints]
print(json.dumps({"knees": knees, "cause": statuses[-1]["cause"]}))
