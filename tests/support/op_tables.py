"""The tests that a family's tables of calls stand for."""

import pytest
from support.operands import named, operand_types, type_text
from support.ops import assert_close, infer, refuse, refuse_running, run_op


def table_tests(types, errors, values, faults):
    @pytest.mark.parametrize(("call", "operands", "expected"), types)
    def test_type(call, operands, expected):
        assert infer(call, **operand_types(operands)) == (
            expected if "R." in expected else type_text(expected)
        )

    @pytest.mark.parametrize(("call", "operands", "message"), errors)
    def test_error(call, operands, message):
        refuse(call, message, **operand_types(operands))

    @pytest.mark.parametrize(("call", "arrays", "reference"), values, ids=[row[0] for row in values])
    def test_value(call, arrays, reference):
        assert_close(run_op(call, **named(*arrays)), reference(*arrays) if callable(reference) else reference)

    @pytest.mark.parametrize(("call", "arrays", "message"), faults, ids=[row[0] for row in faults])
    def test_fault(call, arrays, message):
        refuse_running(call, message, *arrays)

    return test_type, test_error, test_value, test_fault
