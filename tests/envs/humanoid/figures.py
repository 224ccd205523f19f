"""Small humanoids as makers write them, with names that mean nothing."""

import xml.etree.ElementTree as ET
from itertools import count

import numpy as np

X, Y, Z = np.eye(3)


def words(values):
    return " ".join(f"{value:g}" for value in np.ravel(values))


def figure(waist="above", arms="down", knee=1, bent=0.0, hip=Y, size=1.0, legs_only=False):
    """MJCF of a robot whose thighs and shins are 0.3 m times `size`. `knee` is the sign of the
    knees' angles, which are `bent` at zero."""
    numbers, model = count(), ET.Element("mujoco")
    ET.SubElement(model, "compiler", angle="radian")
    world, motors = ET.SubElement(model, "worldbody"), ET.SubElement(model, "actuator")

    def link(parent, at, mass, axis=None, limits=(-2, 2), reach=(0, 0, 0), torque=60):
        name, centre = f"n{next(numbers)}", size * np.array(reach) / 2
        body = ET.SubElement(parent, "body", name=name, pos=words(size * np.array(at)))
        inertia = words([0.004 * mass * size**5] * 3)
        mass = words(mass * size**3)
        ET.SubElement(body, "inertial", pos=words(centre), mass=mass, diaginertia=inertia)
        if axis is not None:
            ET.SubElement(body, "joint", name=name, axis=words(axis), range=words(sorted(limits)))
            ET.SubElement(motors, "motor", joint=name, ctrlrange=words(size**4 * torque * SIGNS))
        if any(reach):
            ET.SubElement(body, "geom", type="capsule", size=words(0.03 * size)).set(
                "fromto", words([0.3 * centre, 1.7 * centre])
            )
        return body

    root = link(world, [0, 0, 1], 6)
    ET.SubElement(root, "freejoint")
    other = root if waist is None else link(root, [0, 0, 0], 5, Z)
    pelvis, torso = (other, root) if waist == "below" else (root, other)
    link(link(torso, [0, 0, 0.4], 0.3, Z, torque=8), [0, 0, 0.03], 1, Y, reach=0.1 * Z, torque=8)
    thigh, shin = (0.3 * np.array([s * np.sin(bent / 2), 0, -np.cos(bent / 2)]) for s in (1, -1))
    for side in (1, -1):
        body = link(pelvis, [0, 0.1 * side, -0.1], 1, hip * [side, 1, side])
        body = link(link(body, [0, 0, 0], 1, X), [0, 0, 0], 2, Z, reach=thigh)
        body = link(body, thigh, 2, knee * Y, knee * (np.array([0.05, 2.4]) - bent), shin, 120)
        foot = link(link(body, shin, 0.1, Y, (-1, 1)), [0, 0, 0], 0.6, X, (-0.4, 0.4))
        box = {"pos": words(size * (0.03 * X - 0.04 * Z)), "size": words(size * BOX)}
        ET.SubElement(foot, "geom", box, type="box", name=f"box{side}")
        if not legs_only:
            upper, lower, bend = {
                "down": (-Z, -Z, Y),
                "forward": (-Z, X, Y),
                "sideways": (side * Y, side * Y, Z),
            }[arms]
            body = link(torso, [0, 0.2 * side, 0.3], 0.5, Y, torque=20)
            body = link(body, [0, 0, 0], 0.5, X, torque=20)
            body = link(body, [0, 0, 0], 1, upper, reach=0.2 * upper, torque=20)
            link(body, 0.2 * upper, 1, bend, reach=0.25 * lower, torque=20)
    return ET.tostring(model, "unicode")


SIGNS, BOX = np.array([-1, 1]), np.array([0.1, 0.04, 0.01])
KNEE, FOOT, FOREARM = ("n7", "n17"), ("n9", "n19"), ("n13", "n23")
"""The left and right bodies, and their joints, of a figure with a waist."""


def urdf(mjcf):
    """The same robot as URDF, under a `world` link and a massless base. Its speeds are 12 rad/s."""
    model = ET.fromstring(mjcf)
    efforts = {m.get("joint"): m.get("ctrlrange").split()[1] for m in model.iter("motor")}
    parents = {child: body.get("name") for body in model.iter("body") for child in body}
    text = """<robot name="r"><link name="world"/><link name="base"/><gazebo><sensor:x/></gazebo>
    <!-- <xacro:old/> --><joint name="float" type="floating"><parent link="world"/>
    <child link="base"/></joint>"""
    for body in model.iter("body"):
        name, joint, inertial = body.get("name"), body.find("joint"), body.find("inertial")
        moment = inertial.get("diaginertia").split()[0]
        text += f"""<link name="{name}"><inertial><origin xyz="{inertial.get("pos")}"/>
        <mass value="{inertial.get("mass")}"/><inertia ixx="{moment}" iyy="{moment}" izz="{moment}"
        ixy="0" ixz="0" iyz="0"/></inertial>"""
        for box in body.findall("geom[@type='box']"):
            text += f"""<visual><origin xyz="{box.get("pos")}"/>
            <geometry><box size="{words(2 * BOX)}"/></geometry></visual>"""
        text += f"""</link><joint name="{name}" type="{"fixed" if joint is None else "revolute"}">
        <parent link="{parents.get(body, "base")}"/><child link="{name}"/>
        <origin xyz="{body.get("pos")}"/>"""
        if joint is not None:
            lower, upper = joint.get("range").split()
            text += f"""<axis xyz="{joint.get("axis")}"/>
            <limit lower="{lower}" upper="{upper}" effort="{efforts[name]}" velocity="12"/>"""
        text += "</joint>"
    return text + "</robot>"
