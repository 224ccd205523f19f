"""Fill the kernels' cache for the envs that are named, or both of pytest's workers would."""

import sys

from simgym.adapters.making import make_envs
from simgym.disturbances.choice import fitting

for name in sys.argv[1:]:
    names = fitting(make_envs(f"simgym/{name}-v0", 1, {}).disturbance_suite.world)
    env = make_envs(f"simgym/{name}-v0", 1, {"disturbances": dict.fromkeys(names, 0.5)})
    env.reset(seed=0)
    env.step(env.labels().get("action", env.hold_action()))
    env.draw(0, (64, 36))
