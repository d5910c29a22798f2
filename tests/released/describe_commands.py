"""A script that prints, as JSON, the commands that `python -m lockgen` hands to click."""

import json
import runpy
import sys

import click


def describe_parameter(parameter, context):
    info = parameter.to_info_dict()
    default = info["default"]
    described = {"required": info["required"], "values": info["nargs"], "repeatable": info["multiple"]}
    described["default"] = default if isinstance(default, str | int | list | tuple) else None
    if "choices" in info["type"]:
        described["choices"] = dict.fromkeys(info["type"]["choices"], True)
        described["any case"] = not info["type"]["case_sensitive"]
    if isinstance(parameter, click.Option):
        optional = not parameter.is_flag and parameter._flag_needs_value
        described["values"] = 0 if parameter.is_flag else "0 or 1" if optional else parameter.nargs
        described["in help"] = parameter.get_help_record(context) is not None
    return described


def describe(command, parent, words):
    context = click.Context(command, parent, words[-1], **command.context_settings)
    arguments, options = [], {}
    for parameter in command.get_params(context):
        described = describe_parameter(parameter, context)
        if isinstance(parameter, click.Argument):
            arguments.append({"position": len(arguments), **described})
            continue
        for names in (parameter.opts, parameter.secondary_opts):
            if names:
                longest = max(names, key=len)
                options |= {name: described if name == longest else {"same as": longest} for name in names}
    found = {" ".join(words): {"arguments": arguments, "options": options}}
    page = command.get_help(context).split()
    for name in command.list_commands(context) if isinstance(command, click.Group) else ():
        if name in page:
            found |= describe(command.get_command(context, name), context, [*words, name])
    return found


def print_commands(command, *_, **__):
    print(json.dumps(describe(command, None, ["lockgen"])))
    sys.exit()


if __name__ == "__main__":
    click.Command.main = print_commands
    runpy.run_module("lockgen", run_name="__main__")
