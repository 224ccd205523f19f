"""openpi's own client, in its own Python. It plays a file of observations as two episodes."""

import sys

import numpy as np
from openpi_client.action_chunk_broker import ActionChunkBroker
from openpi_client.image_tools import resize_with_pad
from openpi_client.websocket_client_policy import WebsocketClientPolicy

address, horizon, resets = sys.argv[1], int(sys.argv[2]), sys.argv[3] == "resets"
frames = dict(np.load("observations.npz"))
broker = ActionChunkBroker(WebsocketClientPolicy(address), horizon)
episodes, warned = [], False
for _ in range(2):
    broker.reset()
    episodes.append([])
    for step in range(len(next(iter(frames.values())))):
        request = {key: values[step] for key, values in frames.items()}
        for key in request:
            if "image" in key:
                request[key] = resize_with_pad(request[key], 224, 224)
        answer = broker.infer({**request, "reset": step == 0} if resets else request)
        episodes[-1].append(answer["actions"])
        warned |= "warning" in answer
np.savez("answers.npz", actions=episodes, warned=warned)
