"""detval run"""

import click


@click.command("run", context_settings={"allow_interspersed_args": False})
@click.option("-m", "is_module", is_flag=True, help="SCRIPT is the name of a module, as in python -m.")
@click.argument("script")
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def command(is_module: bool, script: str, arguments: tuple[str, ...]) -> None:
    """Run unedited code with detval as its evaluator.

    In SCRIPT, and in the Python processes that it starts, pycocotools, faster_coco_eval and lvis run on detval.
    SCRIPT may also be a Python command on the PATH, such as yolo or torchrun. The exit status is the script's.
    """
    from detval.patching.launch import become_python, find_script

    target = ["-m", script] if is_module else [find_script(script)]
    become_python([*target, *arguments])
