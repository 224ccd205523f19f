# A cell of one's own. Give it to any command as env.cell=examples/sorting_cell/cell.yaml.
robot: arm.urdf

objects:
  bracket: {mesh: bracket.stl, mass: 0.08, colour: blue}  # the STL files are in millimetres
  nut: {mesh: nut.stl, mass: 0.2, colour: yellow}
  spool: {mesh: spool.obj, mass: 0.03, colour: red}

bins:
  crate: {position: [0.3, -0.12], size: [0.16, 0.18, 0.055], colour: brown}
  tote: {position: [0.3, 0.12], size: [0.16, 0.18, 0.055], colour: white}
