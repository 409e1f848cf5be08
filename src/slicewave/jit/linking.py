"""Compilation to LLVM IR only, for functions that are linked into kernels and never run by themselves.

By default Numba optimises each function together with its callees, and generates machine code for it. For a
search that is nine calls deep it does so nine times, although only the kernel's copy ever runs.
"""

from functools import cache
from typing import Any

import numba
from llvmlite import binding as llvm
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.typing.templates import AbstractTemplate, infer_global


def register_for_linking(function: Any, python_callable: Any, **options: Any) -> Any:
    """Make compiled calls to `python_callable` link to `function`, which is compiled once per signature.

    Args:
        function: The function to compile.
        python_callable: The object that callers refer to, and that runs when Python calls it.
        **options: Options of `numba.njit`.

    Returns:
        `python_callable`.
    """

    @cache
    def get_dispatcher() -> Any:
        return numba.njit(pipeline_class=_LinkOnlyCompiler, no_cpython_wrapper=True, **options)(function)

    class CallTemplate(AbstractTemplate):  # type: ignore[misc]
        key = python_callable

        def generic(self, arguments: Any, keywords: Any) -> Any:
            arguments = tuple(map(numba.types.unliteral, arguments))  # a literal needs no new signature
            return numba.types.Dispatcher(get_dispatcher()).get_call_type(self.context, arguments, keywords)

        def get_impl_key(self, signature: Any) -> Any:
            return get_dispatcher().get_overload(signature.args)

    infer_global(python_callable, numba.types.Function(CallTemplate))
    return python_callable


class _LinkOnlyCompiler(Compiler):  # type: ignore[misc]
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.state.library = _UnoptimisedLibrary(self.state.targetctx.codegen(), "inner")


class _UnoptimisedLibrary(JITCodeLibrary):  # type: ignore[misc]
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        """Allocate only the function's environment variable, in which Numba stores a pointer."""
        names = [
            variable.name for variable in self._final_module.global_variables if "NumbaEnv" in variable.name
        ]
        declarations = "".join(f'@"{name}" = common global ptr null\n' for name in names)
        self._codegen._add_module(llvm.parse_assembly(declarations))
        self._finalized = True
