"""An exported controller under the robot's Python. A line of JSON is a call, or its answer."""

import json
import runpy
import sys

import numpy as np
import onnxruntime

controller = runpy.run_path(sys.argv[1])["Controller"](*sys.argv[2:])
about = {
    name: getattr(controller, name).tolist() for name in ("kp", "kd", "max_torque", "armature")
}
about["lookahead"], about["stance"] = controller.stream.lookahead, controller.body.stance.tolist()
about["versions"] = [sys.version.split()[0], np.__version__, onnxruntime.__version__]
print(json.dumps(about, default=int), flush=True)
for line in sys.stdin:
    method, *arguments = json.loads(line)
    print(json.dumps(np.asarray(getattr(controller, method)(*arguments)).tolist()), flush=True)
