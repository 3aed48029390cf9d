#pragma once

/// Trains briefly on the Fashion-MNIST in `folder`, and returns the accuracy on its test images.
double train_and_score(const char* folder);
