#pragma once

// All of ebb::ml.

#include <ebb/ml/dbscan.hpp>
#include <ebb/ml/distances.hpp>
#include <ebb/ml/kernel_density.hpp>
#include <ebb/ml/kmeans.hpp>
#include <ebb/ml/metrics.hpp>
#include <ebb/ml/neighbors.hpp>
#include <ebb/ml/pca.hpp>
#include <ebb/ml/scaler.hpp>
#include <ebb/ml/statistics.hpp>
