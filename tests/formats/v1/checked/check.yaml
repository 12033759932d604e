# What was checked.
version: 1
data: /data/knees/exams.csv
