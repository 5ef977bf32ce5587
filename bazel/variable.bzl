"""A Make variable, for targets that list it in `toolchains`."""

def _variable_impl(ctx):
    return [platform_common.TemplateVariableInfo({ctx.attr.key: ctx.attr.value})]

variable = rule(
    implementation = _variable_impl,
    attrs = {
        "key": attr.string(mandatory = True),
        "value": attr.string(mandatory = True),
    },
)
