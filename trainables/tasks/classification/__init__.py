"""The training of the tasks that label whole exams, whatever their kinds."""
