from workbench.data.input_template import render_template


def test_placeholders_in_cell_values_are_not_expanded():
    row = {"a": '{b} {{b}} {# {"x": 1}', "b": "B"}
    assert render_template('{a}|{b}|{{b}}|{"k": 1}', row) == '{b} {{b}} {# {"x": 1}|B|{b}|{"k": 1}'
