"""Which of a maker's joints stay, and what the file says of their motors."""

import mujoco
import numpy as np

from simgym.errors import UserError
from simgym.utils.arrays import Array

from ..robot_map import RobotMap
from .limbs import Limbs
from .source import Source

_LOCKED = 0.02
"""A range narrower than these radians is the maker's way to lock a joint."""


def choose_joints(source: Source, limbs: Limbs, given: RobotMap) -> Array:
    """Return the mask [links] of the joints that stay: those of the limbs and the waist, and any
    driven hinges off the trunk, such as a neck's. The map's `weld` names all others instead."""
    model, below, names = source.model, source.below, source.joint_names
    starts = np.append(limbs.legs[:, 0], limbs.arms[:, :1])
    ends = np.append(limbs.legs[:, -1], limbs.arms[:, -1:])
    top = source.link_of[limbs.root]
    kept = source.is_hinge & ~below[:, top]
    if given.weld is not None:
        named = [name for one in given.weld for name in given.matching("weld", one, names)]
        kept &= ~np.isin(names, named)
    else:
        torques = _own_torques(model)
        driven = np.isfinite(torques) | np.isinf(torques).all()
        linked = abs(_couplings(model)[:, model.jnt_dofadr]).sum(axis=0) > 1e-9
        spare = below[top] & ~below[starts].any(axis=0) & driven & ~linked
        kept &= below[:, ends].any(axis=1) | spare
        kept &= ~model.jnt_limited.astype(bool) | (np.ptp(model.jnt_range, axis=1) > _LOCKED)
    for pair, least in ((limbs.legs, 3), (limbs.arms, 2)):
        left, right = kept[pair].sum(axis=1)
        if left != right or (pair.size and left < least):
            raise UserError(
                f"the limbs from {names[pair[0, 0]]!r} and {names[pair[1, 0]]!r} have {left} and "
                f"{right} hinges that can turn. They need as many each, and at least {least}."
            )
    return np.asarray(kept)


def stated_torques(source: Source, kept: Array) -> Array:
    """Return the limits [kept] in N m, which are infinite where the file states none.

    A joint that is driven through gears or rods gets the torque of the motors that must move with
    it while the other kept joints stand still.
    """
    model = source.model
    torques, couplings = _own_torques(model), _couplings(model)
    by_dof, dofs = torques[model.dof_jntid], model.jnt_dofadr[kept]
    others = np.flatnonzero(~kept[model.dof_jntid] & (model.dof_jntid > 0))
    ratios = np.linalg.lstsq(couplings[:, others], -couplings[:, dofs], rcond=1e-6)[0]
    passed_on = np.nan_to_num(by_dof[others], posinf=0) @ abs(ratios)
    return np.where(np.isinf(torques[kept]) & (passed_on > 1e-3), passed_on, torques[kept])


def _own_torques(model: mujoco.MjModel) -> Array:
    """Return each joint's least limit among its own and those of its actuators."""
    own = np.where(model.jnt_actfrclimited, abs(model.jnt_actfrcrange).max(axis=1), np.inf)
    motors = np.zeros(model.njnt)
    for one in np.flatnonzero(model.actuator_trntype <= int(mujoco.mjtTrn.mjTRN_JOINTINPARENT)):
        joint, control, output = (
            table[one]
            for table in (model.actuator_trnid[:, 0], model.actuator_ctrladr, model.actuator_outadr)
        )
        gear, force = abs(model.actuator_gear[output, 0]), np.inf
        if model.actuator_forcelimited[one]:
            force = abs(model.actuator_forcerange[one]).max()
        # A servo's controls are angles, and those from -1 to 1 with no gear may be shares.
        if not model.actuator_biastype[one] and model.actuator_ctrllimited[control]:
            reach = abs(model.actuator_ctrlrange[control] * model.actuator_gainprm[one, 0]).max()
            is_share = reach * gear == 1 and min(force, own[joint]) < np.inf
            force = force if is_share else min(force, reach)
        motors[joint] = max(motors[joint], gear * force)
    torques = np.minimum(own, np.where(motors > 0, motors, np.inf))
    return np.where(torques > 0, torques, np.inf)


def _couplings(model: mujoco.MjModel) -> Array:
    """Return the Jacobian [rows, dofs] of the model's equalities, and of the tendons whose limits
    tie joints together."""
    model.opt.jacobian = mujoco.mjtJacobian.mjJAC_DENSE
    model.opt.disableflags = int(mujoco.mjtDisableBit.mjDSBL_CONTACT)
    model.tendon_margin[:] = np.where(np.ptp(model.tendon_range, axis=1) < 0.1, 1, 0)
    data = mujoco.MjData(model)
    mujoco.mj_fwdPosition(model, data)
    kinds = mujoco.mjtConstraint.mjCNSTR_EQUALITY, mujoco.mjtConstraint.mjCNSTR_LIMIT_TENDON
    rows = data.efc_J[: data.nefc * model.nv].reshape(data.nefc, model.nv)
    rows = rows[np.isin(data.efc_type, [int(kind) for kind in kinds])]
    # One that moves with the root only holds the robot to the world.
    return np.asarray(rows[abs(rows[:, :3]).sum(axis=1) < 1e-6])
