# Clones the driving expert into the model of chunk_model.py. Run it from this folder.
env:
  id: simgym/Drive-v0
  scenes: following
  obs: state

policy:
  name: chunk_model:Chunker
  inputs: [road]

trainer:
  name: chunked
  max_steps: 60_000
  noise: 0.05
