from midturn.core.types.events import CallStarted, TodosChanged
from midturn.core.types.messages import Todo
from midturn.surfaces.progress import Progress


def test_paths_inside_the_folder_are_relative_and_a_command_line_stays_as_it_is():
    calls = [("read_file", "/srv/app/a.py"), ("read_file", "/srv/apple"), ("bash", "/srv/app/run")]
    lines = [Progress(folder="/srv/app").line(CallStarted(call_id="1", name=n, title=t)) for n, t in calls]
    assert lines == ["* read_file a.py", "* read_file /srv/apple", "* bash /srv/app/run"]


def test_the_to_do_list_is_printed_when_it_changes():
    todos = (Todo("read", "completed"), Todo("mend", "in_progress"), Todo("test"))
    assert Progress(folder="/work").line(TodosChanged(todos=todos)) == "  ✓ read\n  ▸ mend\n  ☐ test"
