"""Document a public function as Python sees it: its options and defaults are not written there."""

import inspect
import re

import griffe


class LiveSignatures(griffe.Extension):
    def on_module_members(self, *, mod, **_):
        """The package computes its `__all__`, so it cannot be read from the source."""
        if mod.path == "fairsect":
            mod.exports = griffe.dynamic_import("fairsect.__all__")

    def on_function_instance(self, *, func, agent, **_):
        is_public = (
            func.path.startswith(("fairsect.api.", "fairsect.analyses.")) or func.name == "tradeoff"
        )
        if not (
            is_public
            and func.parent.is_module
            and "Examples:" in str(func.docstring and func.docstring.value)
        ):
            return
        live = griffe.dynamic_import(func.path)
        func.docstring.value = inspect.getdoc(live)
        func.parameters = griffe.Parameters(
            *(
                griffe.Parameter(
                    each.name,
                    annotation=plainly(each.annotation),
                    kind=griffe.ParameterKind[each.kind.name.lower()],
                    default=None if each.default is each.empty else repr(each.default),
                )
                for each in inspect.signature(live).parameters.values()
            )
        )


def plainly(annotation):
    """A type without its modules, as people write it."""
    text = re.sub(r"ForwardRef\('(\w+)'\)", r"\1", inspect.formatannotation(annotation))
    return re.sub(r"\b(?:[a-z_]+\.)+(?=[A-Z])", "", text).replace("NoneType", "None")
