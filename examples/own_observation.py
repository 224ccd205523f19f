"""An observation of your own, which shows the humanoid how high its feet are. From this folder:

simgym train humanoid-quick 'env.observations.clearance={func: "own_observation:clearance"}' \
    'policy.inputs=[proprio, reference, error, clearance]'
"""

import gymnasium as gym


def clearance(env):
    """Return the left and the right sole's height above the floor, [envs, 2] in metres."""
    return env.sole_pos[..., 2].min(axis=2) - env.robot.sole_radius


OBSERVATIONS = {
    # A symmetric policy needs `mirror`. In a mirror the two values swap, and keep their signs.
    "clearance": {"func": clearance, "mirror": [[1, 1], [0, 1]]},
    "privileged": None,  # This removes one of the task's own parts.
}

if __name__ == "__main__":
    env = gym.make("simgym:simgym/HumanoidTrack-v0", observations=OBSERVATIONS)
    obs, _ = env.reset(seed=0, options={"frame": 100})
    print("parts:", *sorted(obs))
    print("clearance:", obs["clearance"].round(3))
