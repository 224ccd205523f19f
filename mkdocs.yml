site_name: simgym
site_dir: build/manual
strict: true
use_directory_urls: false  # so that the built pages open with no server
hooks: [scripts/manual_links.py]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Start:
      - Contents: index.md
      - Overview: overview.md
      - tutorial.md
  - How to:
      - how-to/mocap.md
      - how-to/reward.md
      - how-to/robot.md
      - how-to/g1.md
      - how-to/cell.md
      - how-to/dataset.md
      - how-to/network.md
  - Tasks:
      - humanoid.md
      - motions.md
      - skeletons.md
      - motion-formats.md
      - libraries.md
      - robots.md
      - scenes.md
      - arm.md
      - cell.md
      - driving.md
      - traffic.md
      - maps.md
      - agents.md
      - driving-metrics.md
  - Policies:
      - skills.md
      - world-model.md
      - tracker.md
      - thinking.md
      - chunking.md
      - planner.md
      - vlm.md
      - export.md
      - deploying.md
      - node.md
      - remote.md
  - Experiments:
      - experiments.md
      - evaluation.md
      - browser.md
      - cameras.md
      - disturbances.md
      - latency.md
      - robustness.md
      - datasets.md
      - scaling.md
  - Reference:
      - settings.md
      - terms.md
      - python.md
      - plugins.md
      - formats.md
  - Project:
      - benchmarks.md
      - architecture.md
      - changelog.md
