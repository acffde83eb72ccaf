"""Changes the plan of a sandbox for a task that brings an image or prepared files."""

import errno

from capd.daemon.sandbox.host import is_within
from capd.daemon.sandbox.inside.plan import (
    CACHED,
    STALE,
    WORKSPACE,
    Plan,
    Tree,
    is_kernels,
    part_name,
    unfurnished,
)
from capd.daemon.sandbox.orders import Base, Image, Prepared


def on_base(plan: Plan, base: Base, *, with_workspace: bool) -> Plan:
    if base.image:
        plan = _on_image(plan, base.image)
    if base.prepared:
        plan = _on_prepared(plan, base.prepared, with_workspace)
    return plan


def _on_image(plan: Plan, image: Image) -> Plan:
    root = CACHED + image.layer
    workspace = _tree(plan, WORKSPACE)
    if image.workdir:
        workspace["layers"] = [*workspace["layers"], root + image.workdir]
    trees = [Tree(path="/", layers=[root], hidden=[], above=[]), workspace]
    return {
        **plan,
        "trees": [tree for tree in trees if tree["layers"]],
        "links": unfurnished(plan)["links"],
        "folders": {
            path: mode
            for path, mode in plan["folders"].items()
            if not path.startswith("/var/log/")  # those of the host's packages
            and (is_kernels(path) or not any(is_within(path, link) for link in image.links))
        },
        "workspace_alias": None if image.workdir == WORKSPACE else image.workdir,
    }


def _on_prepared(plan: Plan, prepared: Prepared, with_workspace: bool) -> Plan:
    trees = {tree["path"]: tree for tree in (_tree(plan, "/"), *plan["trees"])}
    writable = [path for path, tree in trees.items() if tree["layers"] or path == "/"]
    for path in {*writable, WORKSPACE} if with_workspace else set(writable) - {WORKSPACE}:
        if part_name(path) in prepared.parts:
            layer = f"{CACHED}{prepared.layer}/{part_name(path)}"
            trees[path] = {**_tree(plan, path), "above": [layer]}
    if prepared.parts - {part_name(path) for path in (*writable, WORKSPACE)}:
        raise OSError(errno.ESTALE, STALE)
    return {**unfurnished(plan), "trees": list(trees.values())}


def _tree(plan: Plan, path: str) -> Tree:
    found = (tree.copy() for tree in plan["trees"] if tree["path"] == path)
    return next(found, Tree(path=path, layers=[], hidden=[], above=[]))
