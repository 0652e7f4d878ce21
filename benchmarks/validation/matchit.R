# Prints the seconds that matching took, the pairs made, and their mean distance in calipers.
suppressMessages(library(MatchIt))
given <- commandArgs(trailingOnly = TRUE)
people <- read.csv(given[1])
width <- as.numeric(given[2])
seconds <- system.time(
  found <- matchit(case ~ care, data = people, distance = "euclidean", exact = ~sex, ratio = 4, replace = TRUE,
                   caliper = c(care = width, year = 2), std.caliper = c(FALSE, FALSE))
)[["elapsed"]]
pairs <- found$match.matrix
apart <- abs(people$care[as.integer(pairs)] - people$care[as.integer(rownames(pairs))])
cat(seconds, sum(!is.na(apart)), mean(apart, na.rm = TRUE) / width, "\n")
