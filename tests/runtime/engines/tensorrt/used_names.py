"""Checks source code against TensorRT's real bindings, without running it.

    python used_names.py MODULE FOLDER...

prints, for each folder, the names that it uses and those that MODULE lacks, as JSON. Whatever is
called `trt` is the module. The class of any other value follows from the bindings' signatures,
and within a file one variable name stands for one class.
"""

import ast
import importlib
import json
import re
import sys
from pathlib import Path

from edgecrack_runtime.engines.tensorrt import library

VERSION_TESTS = {test.__name__: test for test in (library.is_rtx, library.has_weak_typing)}


class Checker:
    def __init__(self, trt, own_names):
        self.trt, self.used, self.wrong, self.variables = trt, set(), set(), {}
        classes = [each for each in vars(trt).values() if isinstance(each, type)]
        # Such a name on a value of unknown class would let its neighbours go unchecked.
        self.telling = {n for each in classes for n in dir(each) if "_" in n.strip("_")} - own_names

    def check(self, tree):
        """Until nothing new is learnt: a variable may be used above its assignment."""
        while True:
            known = dict(self.variables)
            self.wrong.clear()
            self.visit(tree)
            if known == self.variables:
                return

    def visit(self, node):
        """The module, class or method that an expression stands for. None if it is not theirs."""
        match node:
            case list():
                for statement in node:
                    self.visit(statement)
                    if self.ends_block(statement):
                        break
            case ast.If(test, body, orelse) | ast.IfExp(test, body, orelse):
                self.visit(test)
                taken = {True: [body], False: [orelse], None: [body, orelse]}[self.decide(test)]
                return next(filter(None, [self.visit(branch) for branch in taken]), None)
            case ast.BoolOp(op, values):
                for value in values:
                    self.visit(value)
                    if self.decide(value) is isinstance(op, ast.Or):
                        break
            case ast.Name("trt") | ast.Attribute(attr="_trt"):
                return self.trt
            case ast.Name(name):
                return self.variables.get(name)
            case ast.Attribute(value, name):
                return self.member(self.visit(value), name, node)
            case ast.Call(function, arguments, keywords):
                self.visit([*arguments, *keywords])
                return self.call(self.visit(function), node)
            case ast.Assign([target], value) | ast.NamedExpr(target, value):
                self.visit(target)
                if found := self.visit(value):
                    self.variables.setdefault(ast.unparse(target), found)
            case ast.List(items) | ast.Tuple(items):
                return next(filter(None, [self.visit(item) for item in items]), None)
            case ast.comprehension(target, items) | ast.For(target, items):
                if isinstance(found := self.visit(items), type):
                    self.variables.setdefault(ast.unparse(target), found)
                self.visit_parts(node)
            case ast.ClassDef(bases=[base]) if isinstance(parent := self.visit(base), type):
                self.overrides(node, parent)
                self.visit_parts(node)
            case ast.AST():
                self.visit_parts(node)
        return None

    def visit_parts(self, node):
        for _, part in ast.iter_fields(node):
            self.visit(part)

    def decide(self, test):
        """The outcome of a version test. None for any other."""
        match test:
            case ast.Call(ast.Name(name)) if name in VERSION_TESTS:
                return VERSION_TESTS[name](self.trt)
            case ast.UnaryOp(ast.Not(), operand):
                return {True: False, False: True, None: None}[self.decide(operand)]
            case ast.BoolOp(op, values) if isinstance(op, ast.Or) in map(self.decide, values):
                return isinstance(op, ast.Or)
        return None

    def ends_block(self, statement):
        match statement:
            case ast.Assert(test):
                return self.decide(test) is False
            case ast.If(test, [*_, ast.Return() | ast.Raise()]):
                return self.decide(test) is True
        return False

    def member(self, owner, name, node):
        if owner is None:
            if name in self.telling:
                self.wrong.add(f"{ast.unparse(node)}: the class of its owner is unknown")
            return self.variables.get(ast.unparse(node))
        label = f"{'trt' if owner is self.trt else owner.__name__}.{name}"
        self.used.add(label)
        found = getattr(owner, name, None)
        if not hasattr(owner, name):
            self.wrong.add(label)
        elif isinstance(found, property):
            if isinstance(node.ctx, ast.Store) and not found.fset:
                self.wrong.add(f"{label} is read-only")
            return self.result_of(found.fget)
        return found if callable(found) else None

    def call(self, function, node):
        if function is None:
            return None
        is_class = isinstance(function, type)
        overloads = signatures(function.__init__ if is_class else function)
        if overloads and not any(accepts(parameters, node) for parameters, _ in overloads):
            self.wrong.add(f"{function.__name__} does not take these arguments")
        return function if is_class else self.result_of(function)

    def result_of(self, function):
        for _, result in signatures(function):
            # A class that was bound later than the method goes by its C++ name.
            name = re.split(r"[.:]", result)[-1]
            if "tensorrt" in result or "::" in result:
                return getattr(self.trt, name, None) or getattr(self.trt, name[1:], None)
        return None

    def overrides(self, node, parent):
        """The methods of these interfaces are all pure virtual."""
        defined = {each.name: each for each in node.body if isinstance(each, ast.FunctionDef)}
        for name in (name for name in vars(parent) if not name.startswith("_")):
            for parameters, _ in signatures(getattr(parent, name)):
                self.used.add(label := f"{parent.__name__}.{name}")
                if name not in defined or len(defined[name].args.args) != len(parameters) + 1:
                    self.wrong.add(f"{label} is not overridden with its arguments")


def signatures(function):
    """From pybind11's docstring: each parameter with whether it has a default, and the result."""
    lines = re.findall(r"^(?:\d+\. )?\w*\((.*)\) -> (.+)$", function.__doc__ or "", re.MULTILINE)
    found = []
    for parameters, result in lines:
        parts = re.split(r"(?:^|, )(\w+): ", parameters)
        defaults = {
            name: " = " in rest for name, rest in zip(parts[1::2], parts[2::2], strict=True)
        }
        defaults.pop("self", None)
        found.append((defaults, result))
    return found


def accepts(parameters, call):
    if isinstance(call.func, ast.Attribute) and call.func.attr == "__init__":
        call = ast.Call(call.func, call.args[1:], call.keywords)
    rest, named = list(parameters)[len(call.args) :], {each.arg for each in call.keywords}
    needed = {name for name in rest if not parameters[name]}
    return len(call.args) <= len(parameters) and needed <= named <= set(rest)


def check_folder(trt, folder):
    trees = [ast.parse(file.read_bytes()) for file in Path(folder).rglob("*.py")]
    nodes = [node for tree in trees for node in ast.walk(tree)]
    own_names = {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
    used, wrong = set(), set()
    for tree in trees:
        checker = Checker(trt, own_names)
        checker.check(tree)
        used, wrong = used | checker.used, wrong | checker.wrong
    return {"used": sorted(used), "wrong": sorted(wrong)}


if __name__ == "__main__":
    module = importlib.import_module(sys.argv[1])
    print(json.dumps({Path(each).name: check_folder(module, each) for each in sys.argv[2:]}))
