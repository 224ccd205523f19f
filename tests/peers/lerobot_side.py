"""What runs under LeRobot's Python: `python lerobot_side.py FUNCTION`, which writes result.json."""

import json
import sys
from pathlib import Path

import numpy as np
from lerobot.datasets import LeRobotDataset, dataset_tools


def prompts():
    """Each env's prompt and tokens after two resets, and after the expert's first steps."""
    import gymnasium as gym
    from lerobot.envs import make_env

    from simgym.lerobot.config import SimgymEnvConfig

    settings = {"image_size": 16, "disturbances": {"instruction_switch": 1}}
    config = SimgymEnvConfig(task="ArmPick-v0", settings=settings)
    twin, actions, found = gym.make("simgym/ArmPick-v0", **settings), [], {}
    first = twin.reset(seed=2)[1]["instruction"]
    while twin.unwrapped.instruction == first and len(actions) < 50:
        actions.append(twin.unwrapped.expert_action())
        twin.step(actions[-1])

    def shown(env, obs):
        tokens = obs["observation.instruction"].tolist()
        return list(zip(env.call("task_description"), tokens, strict=True))

    for workers in (False, True):
        env = make_env(config, n_envs=2, use_async_envs=workers)["ArmPick-v0"][0]
        seen, refusal = shown(env, env.reset(seed=0)[0]) + shown(env, env.reset(seed=2)[0]), None
        try:
            for action in actions:
                obs, *_ = env.step(np.stack([action, 0 * action]))
            seen += shown(env, obs)
        except RuntimeError as error:
            refusal = str(error)
        env.close()
        found["workers" if workers else "inline"] = {"seen": seen, "refusal": refusal}
    return found


def evaluate():
    """Run `lerobot-eval` on a small ACT for the columns of `data`, and return its prompts."""
    from lerobot.policies import make_policy, make_pre_post_processors
    from lerobot.policies.act.configuration_act import ACTConfig
    from lerobot.policies.act.modeling_act import ACTPolicy
    from lerobot.scripts import lerobot_eval

    meta = LeRobotDataset("my/data", "data").meta
    sizes = {"dim_model": 32, "n_heads": 2, "dim_feedforward": 32, "n_encoder_layers": 1}
    config = ACTConfig(device="cpu", pretrained_backbone_weights=None, use_vae=False, **sizes)
    make_policy(config, ds_meta=meta).save_pretrained("policy")
    for processor in make_pre_post_processors(config, dataset_stats=meta.stats):
        processor.save_pretrained("policy")
    heard, select_action = [], ACTPolicy.select_action

    def listen(policy, batch):
        heard.append(batch["task"])
        return select_action(policy, batch)

    ACTPolicy.select_action = listen
    sys.argv[1:] = sys.argv[2:]
    lerobot_eval.main()
    return heard


def edit():
    """Make other datasets of `data` with each tool, and return what LeRobot reads of them."""
    data = LeRobotDataset("my/data", "data")
    made = dataset_tools.split_dataset(data, {"first": [0], "rest": [1, 2]}, "split")
    made["deleted"] = dataset_tools.delete_episodes(data, [1], "deleted")
    made["merged"] = dataset_tools.merge_datasets([data, data], "my/merged", "merged")
    made["removed"] = dataset_tools.remove_feature(data, "label.waypoints", "removed")
    dataset_tools.modify_tasks(data, episode_tasks={0: "zoom the red cube", 2: "a red cube"})
    return {
        one.root.as_posix(): {
            "action": one[len(one) - 1]["action"].tolist(),
            "features": list(one.features),
        }
        for one in made.values()
    }


if __name__ == "__main__":
    Path("result.json").write_text(json.dumps(globals()[sys.argv[1]]()))
