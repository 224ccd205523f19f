"""How a gripper's joints move together, whether mimic joints, loops or tendons couple them."""

import mujoco
import numpy as np
from scipy.optimize import least_squares
from scipy.sparse.csgraph import connected_components

from simgym.errors import UserError
from simgym.utils.arrays import Array

from .source import Source

_EQUALITY = mujoco.mjtConstraint.mjCNSTR_EQUALITY
_TRANSMISSION = mujoco.mjtTrn


def actuated_joints(model: mujoco.MjModel, actuator: int) -> list[int]:
    """Return the joints that an actuator moves: its own, or those of its tendon."""
    kind, target = model.actuator_trntype[actuator], model.actuator_trnid[actuator, 0]
    if kind == _TRANSMISSION.mjTRN_TENDON:
        wraps = range(model.tendon_adr[target], model.tendon_adr[target] + model.tendon_num[target])
        is_joint = model.wrap_type == mujoco.mjtWrap.mjWRAP_JOINT
        return [int(model.wrap_objid[wrap]) for wrap in wraps if is_joint[wrap]]
    return (
        [int(target)]
        if kind in (_TRANSMISSION.mjTRN_JOINT, _TRANSMISSION.mjTRN_JOINTINPARENT)
        else []
    )


def find_drivers(model: mujoco.MjModel, hand: int, joints: list[int]) -> list[int]:
    """Return one joint for each group of the gripper's `joints` that is driven on its own."""
    ties = np.eye(model.njnt, dtype=bool)
    is_tie = (model.eq_type == mujoco.mjtEq.mjEQ_JOINT) & (model.eq_obj2id >= 0)
    followers = model.eq_obj1id[is_tie]
    ties[followers, model.eq_obj2id[is_tie]] = True
    groups = connected_components(ties, directed=False)[1]
    driven = [j for one in range(model.nu) for j in actuated_joints(model, one) if j in joints]
    if (
        not driven
    ):  # as in a URDF file: those that mimic no other, and begin at the hand or lead one
        on_hand = model.body_weldid[model.body_parentid[model.jnt_bodyid]] == hand
        driven = [j for j in joints if j not in followers and (on_hand[j] or ties[:, j].sum() > 1)]
    return list({groups[joint]: joint for joint in reversed(driven)}.values())[::-1]


def settle(source: Source, qpos: Array, passive: list[int]) -> Array:
    """Return `qpos` with the `passive` joints where their couplings and springs put them."""
    model, data, at = source.model, source.data, source.model.jnt_qposadr[passive]
    if not passive or not model.neq:
        return qpos
    springs, start = model.jnt_stiffness[passive] > 0, qpos[at]
    # A mimic joint's stated range is often wrong, and its coupling leaves it no freedom anyway.
    tied = model.eq_obj1id[model.eq_type == mujoco.mjtEq.mjEQ_JOINT]
    is_limited = model.jnt_limited[passive].astype(bool) & ~np.isin(passive, tied)
    low, high = np.where(is_limited[:, None], model.jnt_range[passive], [-np.inf, np.inf]).T

    def residuals(values: Array) -> Array:
        data.qpos[:] = qpos
        data.qpos[at] = values
        mujoco.mj_fwdPosition(model, data)
        slack = np.where(springs, 1e-2 * (values - model.qpos_spring[at]), 1e-3 * (values - start))
        return np.concatenate([100 * data.efc_pos[data.efc_type == _EQUALITY], slack])

    model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONTACT
    found = least_squares(
        residuals, start.clip(low, high), bounds=(low, high), method="dogbox", max_nfev=30
    )
    settled = qpos.copy()
    settled[at] = found.x
    return settled


def sweep(
    source: Source, qpos: Array, ends: dict[int, Array], joints: list[int], steps: int
) -> Array:
    """Return `qpos` [steps, nq] while each driver goes from one of its `ends` to the other."""
    model, passive = source.model, [joint for joint in joints if joint not in ends]
    at, (first, last) = model.jnt_qposadr[list(ends)], np.transpose(list(ends.values()))
    rows, qpos = [], qpos.copy()
    # A loop is followed from where the model stands, so that it does not flip.
    for values in (*np.linspace(qpos[at], first, 4)[1:-1], *np.linspace(first, last, steps)):
        qpos[at] = values
        rows.append(qpos := settle(source, qpos, passive).copy())
        qpos = qpos.copy()
    return np.array(rows[-steps:])


def travel(model: mujoco.MjModel, joint: int) -> Array:
    """Return the ends [2] of a driver's range."""
    if model.jnt_limited[joint]:
        return np.array(model.jnt_range[joint])
    for actuator in range(model.nu):
        if actuated_joints(model, actuator) == [joint] and model.actuator_ctrllimited[actuator]:
            return np.array(model.actuator_ctrlrange[actuator])
    name = model.joint(joint).name
    raise UserError(
        f"the joint {name!r} has no range, so it is no finger's. Give the model that has the "
        "gripper."
    )


def strength(model: mujoco.MjModel, joint: int) -> float:
    """Return the most force or torque that a joint is given, or infinity if the model sets none."""
    limits = [abs(model.jnt_actfrcrange[joint]).max()] if model.jnt_actfrclimited[joint] else []
    for actuator in np.flatnonzero(model.actuator_forcelimited).tolist():
        if joint in (moved := actuated_joints(model, actuator)):
            gear = abs(model.actuator_gear[actuator, 0]) / len(moved)
            limits.append(gear * abs(model.actuator_forcerange[actuator]).max())
    return float(min(filter(None, limits), default=np.inf))
