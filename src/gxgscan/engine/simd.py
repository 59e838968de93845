"""Vectors for Numba.

LLVM turns them into AVX-512, AVX2 or NEON instructions, so one source serves every CPU. A vector holds
`LANES` numbers, each in its own *lane*. There are two exceptions: a vector of uint64 is one row of
`ROW_BITS` bits, and a vector of float64 holds `TERMS` numbers. Operators act lane by lane, and a number on
their right stands for a vector that is full of it. Vectors exist only inside kernels.

Kernels use the names that are defined from `load` on. Each private function before those is a Numba
intrinsic or its helper. An intrinsic receives the types of its arguments, and returns its signature and a
function that emits its code.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from gxgscan.engine.jit import Array

LANES = 32
TERMS = 4
ROW_BITS = 512
ROW_WORDS = ROW_BITS // 64
ROW_BYTES = ROW_BITS // 8

Index = int | tuple[int, ...]


class Vector(Protocol):
    """What the type checker knows of a vector."""

    def __add__(self, other: "Vector | float", /) -> "Vector": ...
    def __sub__(self, other: "Vector | float", /) -> "Vector": ...
    def __mul__(self, other: "Vector | float", /) -> "Vector": ...
    def __truediv__(self, other: "Vector | float", /) -> "Vector": ...
    def __and__(self, other: "Vector | int", /) -> "Vector": ...
    def __or__(self, other: "Vector | int", /) -> "Vector": ...
    def __xor__(self, other: "Vector | int", /) -> "Vector": ...
    def __lshift__(self, other: int, /) -> "Vector": ...
    def __rshift__(self, other: int, /) -> "Vector": ...


class VectorType(types.Type):  # type: ignore[misc]
    """What Numba knows of a vector."""

    def __init__(self, element: Any) -> None:
        self.element = element
        self.count = {types.uint64: ROW_WORDS, types.float64: TERMS}.get(element, LANES)
        super().__init__(f"Vector({element})")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: VectorType) -> None:
        element = manager.lookup(vector.element).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.count))


def _coerce(context: Any, builder: Any, value: Any, given: Any, wanted: VectorType) -> Any:
    """Emit a number, or a vector of integers, as a vector of the type `wanted`."""
    target = context.get_value_type(wanted)
    if not isinstance(given, VectorType):
        number = context.cast(builder, value, given, wanted.element)
        first = builder.insert_element(target(None), number, ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), wanted.count)(None))
    if given == wanted:
        return value
    if isinstance(wanted.element, types.Float):
        return builder.sitofp(value, target)
    widens = given.element.bitwidth < wanted.element.bitwidth
    return (builder.sext if widens else builder.trunc)(value, target)


def _address(context: Any, builder: Any, signature: Any, arguments: Any, target: Any) -> Any:
    """Emit a pointer to a `target` at array[index], which are the first two arguments."""
    array_type, index_type = signature.args[:2]
    array = context.make_array(array_type)(context, builder, arguments[0])
    is_tuple = isinstance(index_type, types.BaseTuple)
    given = zip(cgutils.unpack_tuple(builder, arguments[1]), index_type, strict=True) if is_tuple else None
    index = [context.cast(builder, *each, types.intp) for each in given or [(arguments[1], index_type)]]
    if context.enable_boundscheck:
        width = target.count * target.element.get_abi_size(context.target_data)
        last = builder.add(index[-1], index[-1].type(width * 8 // array_type.dtype.bitwidth - 1))
        cgutils.get_item_pointer(context, builder, array_type, array, [*index[:-1], last], boundscheck=True)
    return builder.bitcast(
        cgutils.get_item_pointer(context, builder, array_type, array, index), target.as_pointer()
    )


def _call(builder: Any, name: str, returned: Any, arguments: Any, fastmath: Any = ()) -> Any:
    """Emit a call to one of LLVM's own functions."""
    shape = ir.FunctionType(returned, [each.type for each in arguments])
    function = cgutils.get_or_insert_function(builder.module, shape, name)
    return builder.call(function, arguments, fastmath=fastmath)


def _has(context: Any, feature: str) -> bool:
    """Return whether the code is built for a CPU with this feature."""
    return f"+{feature}" in context.codegen().magic_tuple()[2].split(",")


def _lanes(builder: Any, first: Any, second: Any, places: Sequence[int]) -> Any:
    """Emit the lanes at some `places` of two vectors that are laid end to end."""
    return builder.shuffle_vector(first, second, ir.VectorType(ir.IntType(32), len(places))(list(places)))


def _load(_: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        target = context.get_value_type(signature.return_type)
        return builder.load(_address(context, builder, signature, arguments, target), align=1)

    return VectorType(array.dtype)(array, index), emit


def _load_if(_: Any, wanted: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        target, name = context.get_value_type(signature.return_type), f"zeros.{array.dtype}"
        zeros = builder.module.globals.get(name) or cgutils.global_constant(builder, name, target(None))
        address = _address(context, builder, types.none(array, index), arguments[1:], target)
        chosen = builder.select(arguments[0], address, zeros)
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return builder.load(chosen, align=1)

    return VectorType(array.dtype)(types.boolean, array, index), emit


def _store(_: Any, array: Any, index: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector = _coerce(context, builder, arguments[2], value, VectorType(array.dtype))
        builder.store(vector, _address(context, builder, signature, arguments, vector.type), align=1)

    return types.none(array, index, value), emit


def _spread_bytes(_: Any, row: Any, half: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        n_words, target = ROW_BYTES // 4, context.get_value_type(signature.return_type)
        words = builder.bitcast(arguments[0], ir.VectorType(ir.IntType(32), n_words))
        twice = _lanes(builder, words, words, range(LANES))
        shifts = target([8 * (2 * half.literal_value + lane // n_words) for lane in range(LANES)])
        return builder.and_(builder.lshr(twice, shifts), target(255))

    return VectorType(types.int32)(row, half), emit


def _spread_pairs(_: Any, one: Any, other: Any, half: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        words, halves = ir.VectorType(ir.IntType(32), LANES // 2), ir.VectorType(ir.IntType(16), LANES)
        low, high = (builder.bitcast(each, words) for each in arguments[:2])
        if half.literal_value:
            low = builder.lshr(low, words(16))
        else:
            high = builder.shl(high, words(16))
        in_turn = [place + place % 2 * LANES for place in range(LANES)]
        paired = _lanes(builder, builder.bitcast(low, halves), builder.bitcast(high, halves), in_turn)
        even, odd = builder.and_(paired, halves(255)), builder.lshr(paired, halves(8))
        both = _lanes(builder, even, odd, range(2 * LANES))
        return builder.bitcast(both, context.get_value_type(signature.return_type))

    return VectorType(types.int32)(one, other, half), emit


def _weigh_halves(_: Any, values: Any, weights: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        halves = ir.VectorType(ir.IntType(16), 2 * LANES)
        given = arguments[0], _coerce(context, builder, arguments[1], weights, values)
        return _multiply_pairs(context, builder, *(builder.bitcast(each, halves) for each in given))

    return values(values, weights), emit


def _multiply_pairs(context: Any, builder: Any, left: Any, right: Any) -> Any:
    """Emit the products of two vectors of int16, with each two neighbours summed into an int32.

    x86 has an instruction for this, which LLVM does not always find by itself.
    """
    count = left.type.count
    for feature, size, name in [("avx512bw", 32, "avx512.pmaddw.d.512"), ("avx2", 16, "avx2.pmadd.wd")]:
        if _has(context, feature) and count == size:
            return _call(builder, f"llvm.x86.{name}", ir.VectorType(ir.IntType(32), size // 2), [left, right])
    if _has(context, "avx2"):
        low, high = (
            _multiply_pairs(context, builder, *(_lanes(builder, each, each, half) for each in (left, right)))
            for half in (range(count // 2), range(count // 2, count))
        )
        return _lanes(builder, low, high, range(count // 2))
    wide = ir.VectorType(ir.IntType(32), count)
    products = builder.mul(builder.sext(left, wide), builder.sext(right, wide))
    return builder.add(*(_lanes(builder, products, products, range(first, count, 2)) for first in (0, 1)))


def _choice_table(builder: Any) -> Any:
    """Return a constant table that gives, for each byte, the places of its set bits."""
    places = [[bit for bit in range(8) if byte >> bit & 1] for byte in range(256)]
    entry = ir.VectorType(ir.IntType(32), 8)
    table = ir.ArrayType(entry, 256)([entry((each + [0] * 8)[:8]) for each in places])
    return builder.module.globals.get("choices") or cgutils.global_constant(builder, "choices", table)


def _compress(context: Any, builder: Any, values: Any, bits: Any) -> Any:
    """Emit the lanes whose bit is set, moved to the front. There are 16 lanes with AVX-512, and else 8.

    LLVM has no portable permutation, and does not find AVX2's itself.
    """
    if _has(context, "avx512f"):
        flags = builder.bitcast(builder.trunc(bits, ir.IntType(16)), ir.VectorType(ir.IntType(1), 16))
        return _call(builder, "llvm.x86.avx512.mask.compress.v16i32", values.type, [values, values, flags])
    places = builder.load(builder.gep(_choice_table(builder), [bits.type(0), bits]))
    if _has(context, "avx2"):
        return _call(builder, "llvm.x86.avx2.permd", values.type, [values, places])
    moved = values
    for lane in map(ir.IntType(32), range(8)):
        value = builder.extract_element(values, builder.extract_element(places, lane))
        moved = builder.insert_element(moved, value, lane)
    return moved


def _append_chosen(_: Any, array: Any, end: Any, values: Any, chosen: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array, end, values, chosen = arguments
        step, word = 16 if _has(context, "avx512f") else 8, ir.IntType(64)
        part = ir.VectorType(values.type.element, step)
        for first in range(0, LANES, step):
            bits = builder.and_(builder.lshr(chosen, word(first)), word(2**step - 1))
            given = _lanes(builder, values, values, range(first, first + step))
            packed = _compress(context, builder, given, bits)
            builder.store(packed, _address(context, builder, signature, (array, end), part), align=1)
            end = builder.add(end, builder.ctpop(bits))
        return end

    return types.int64(array, types.int64, values, types.int64), emit


def _prefetch(_: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data, flag = context.make_array(array)(context, builder, arguments[0]).data, ir.IntType(32)
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), [address, flag(0), flag(3), flag(1)])

    return types.none(array, types.intp), emit


def _largest(_: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _call(builder, f"llvm.vector.reduce.fmax.v{LANES}f32", ir.FloatType(), arguments, ["nnan"])

    return types.float32(vector), emit


def _root(_: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _call(builder, f"llvm.sqrt.v{LANES}f32", arguments[0].type, arguments)

    return vector(vector), emit


def _convert(_: Any, value: Any, element: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _coerce(context, builder, arguments[0], value, signature.return_type)

    return VectorType(element.dtype)(value, element), emit


def _reinterpret(_: Any, value: Any, element: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(signature.return_type))

    return VectorType(element.dtype)(value, element), emit


def _comparison(relation: str) -> Any:
    def compare(_: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            # A NaN counts as reaching a threshold, so that a bound gone wrong prunes nothing.
            test = builder.fcmp_unordered if isinstance(left.element, types.Float) else builder.icmp_signed
            flags = test(relation, arguments[0], _coerce(context, builder, arguments[1], right, left))
            return builder.zext(builder.bitcast(flags, ir.IntType(LANES)), ir.IntType(64))

        return types.int64(left, right), emit

    return intrinsic(compare)


def _lowest_bit(_: Any, flags: Any) -> Any:
    return types.int64(types.int64), lambda _c, builder, _s, given: builder.cttz(given[0], ir.IntType(1)(1))


def _bit_count(_: Any, flags: Any) -> Any:
    return types.int64(types.int64), lambda _c, builder, _s, given: builder.ctpop(given[0])


load: Callable[[Array, Index], Vector] = intrinsic(_load)
"""Return the vector that starts at array[index]."""
load_if: Callable[[bool, Array, Index], Vector] = intrinsic(_load_if)
"""Return the same if the first argument is true, and otherwise zeros. It takes no branch."""
store: Callable[[Array, Index, Vector | float], None] = intrinsic(_store)
"""Write a vector from array[index] on, converted to the array's type."""
spread_bytes: Callable[[Vector, int], Vector] = intrinsic(prefer_literal=True)(_spread_bytes)
"""Return half 0 or half 1 of a row's 64 bytes, as a vector of int32.

Byte 4w + k goes to place 16k + w, which takes only shifts and spares the slower shuffles.
"""
spread_pairs: Callable[[Vector, Vector, int], Vector] = intrinsic(prefer_literal=True)(_spread_pairs)
"""Spread two rows as `spread_bytes` does, into the low and the high int16 of each int32 lane."""
weigh_halves: Callable[[Vector, int], Vector] = intrinsic(_weigh_halves)
"""Take each int32 lane, and a number, as two int16. Return low x low + high x high in each lane."""
append_chosen: Callable[[Array, int, Vector, int], int] = intrinsic(_append_chosen)
"""Write the 32-bit lanes whose bit is set from array[end] on, and return the new end.

Up to 16 places past the new end are overwritten.
"""
prefetch: Callable[[Array, int], None] = intrinsic(_prefetch)
"""Start to fetch array[index]. Any index is harmless."""
largest: Callable[[Vector], float] = intrinsic(_largest)
"""Return the largest lane of a float32 vector that has no NaN."""
root: Callable[[Vector], Vector] = intrinsic(_root)
"""Return the square root of each float32 lane."""
convert: Callable[[Vector | float, type], Vector] = intrinsic(_convert)
"""Return a number, or a vector of integers, as a vector of the same values in a given type."""
reinterpret: Callable[[Vector, type], Vector] = intrinsic(_reinterpret)
"""Return the same bits as a vector of another type."""
at_least: Callable[[Vector, Vector | float], int] = _comparison(">=")
"""Return a word with one bit set for each lane where left >= right."""
equal: Callable[[Vector, Vector | float], int] = _comparison("==")
"""Return a word with one bit set for each lane where left == right."""
lowest_bit: Callable[[int], int] = intrinsic(_lowest_bit)
"""Return the place of the lowest set bit of a word that is not zero."""
bit_count: Callable[[int], int] = intrinsic(_bit_count)
"""Return the number of set bits in a word."""


def _define(functions: list[Any], emit: Callable[[Any, Any, Any, bool], Any]) -> None:
    """Give Python's `functions` a meaning for a vector and a second vector or number."""

    def type_of(left: Any, right: Any) -> Any:
        return left if isinstance(left, VectorType) else None

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        left, right = signature.args
        second = _coerce(context, builder, arguments[1], right, left)
        return emit(builder, arguments[0], second, isinstance(left.element, types.Float))

    for function in functions:
        type_callable(function)(lambda _: type_of)
        lower_builtin(function, VectorType, types.Any)(lower)


def _instruction(for_integers: str, for_floats: str) -> Callable[[Any, Any, Any, bool], Any]:
    def emit(builder: Any, left: Any, right: Any, floating: bool) -> Any:
        if floating:
            return getattr(builder, for_floats)(left, right, flags=["contract"])
        return getattr(builder, for_integers)(left, right)

    return emit


def _choose(comparison: str) -> Callable[[Any, Any, Any, bool], Any]:
    return lambda builder, left, right, _: builder.select(
        builder.fcmp_ordered(comparison, left, right), left, right
    )


def larger(left: Vector, right: Vector | float) -> Vector:
    """Return the larger of the two in each float32 lane."""
    raise TypeError("vectors exist only inside kernels")


def smaller(left: Vector, right: Vector | float) -> Vector:
    """Return the smaller of the two in each float32 lane."""
    raise TypeError("vectors exist only inside kernels")


_define([operator.add, operator.iadd], _instruction("add", "fadd"))
_define([operator.sub, operator.isub], _instruction("sub", "fsub"))
_define([operator.mul], _instruction("mul", "fmul"))
_define([operator.truediv], _instruction("", "fdiv"))
_define([operator.and_], _instruction("and_", ""))
_define([operator.or_], _instruction("or_", ""))
_define([operator.xor], _instruction("xor", ""))
_define([operator.lshift], _instruction("shl", ""))
_define([operator.rshift], _instruction("lshr", ""))
_define([larger], _choose(">"))
_define([smaller], _choose("<"))
