// Uses LAPACK and nanoflann through an installed Ebb, and nothing of ebb::ebb.

#include <ebb/ml/ml.hpp>
#include <ebb/tensor/creation.hpp>

int main() try {
  return ebb::ml::DBSCAN().fit_predict(ebb::ml::PCA(2).fit_transform(ebb::eye(3))).numel() == 3 ? 0 : 1;
} catch (const std::exception&) {
  return 1;
}
