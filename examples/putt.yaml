# Clones the expert of putt.py into a policy that reads the camera. Run it from this folder.
env:
  id: putt:Putt
  image_size: 48
  disturbances:
    friction: {level: 0.5, vary: true}
    mass: {level: 0.5, vary: true}

policy:
  name: visuomotor

trainer:
  name: chunked
  max_steps: 200_000
  eval_steps: 50_000
