// Samples whose squares leave their dtype's range give the right result, or an error that says so.

#include <ebb/ebb.hpp>
#include <ebb/ml/ml.hpp>
#include <ebb/tensor/linalg.hpp>

#include "support/expect.hpp"

namespace ebb::test {
namespace {

using namespace ml;

TEST(MlRange, StatisticsAndDistancesDoNotDependOnTheUnit) {
  for (const auto& [dtype, unit] :
       {std::pair(DType::f32, 0x1p-83), {DType::f32, 0x1p66}, {DType::f64, 0x1p-700}, {DType::f64, 0x1p700}}) {
    SCOPED_TRACE(unit);
    manual_seed(0);
    const Tensor x = randn({20, 3}, {dtype});
    const Tensor one_column_scaled = x * tensor({1.0, unit, 1.0}, {dtype});
    EXPECT_MATCHES(correlation(one_column_scaled), correlation(x), 1e-6);
    EXPECT_MATCHES(covariance(one_column_scaled)[0][1] / unit, covariance(x)[0][1], 1e-6);
    EXPECT_MATCHES(StandardScaler().fit_transform(one_column_scaled), StandardScaler().fit_transform(x), 1e-6);
    EXPECT_MATCHES(pairwise_distances(x * unit) / unit, pairwise_distances(x), 1e-6);
    EXPECT_MATCHES(linalg::matrix_norm(x * unit) / unit, linalg::matrix_norm(x), 1e-6);

    const char* cause = unit > 1 ? "too large" : "too small";
    for (const SvdSolver solver : {SvdSolver::full, SvdSolver::covariance_eigh})
      EXPECT_REFUSED(PCA(2, {.svd_solver = solver}).fit(x * unit), cause);
    EXPECT_REFUSED(KMeans(2).fit(x * unit), cause);
    if (dtype == DType::f64) {
      EXPECT_REFUSED(NearestNeighbors().fit(x * unit), cause);
    }
  }
}

TEST(MlRange, PcaKeepsASmallVarianceInF32) {
  manual_seed(0);
  const Tensor turn = linalg::qr(randn({2, 2})).Q;
  const Tensor x = matmul(randn({1000, 2}) * tensor({1e4F, 1.F}), turn);
  EXPECT_MATCHES(PCA(2).fit(x).explained_variance().to(DType::f64), PCA(2).fit(x.to(DType::f64)).explained_variance(),
                 1e-5);
}

TEST(MlRange, ATallF32MatrixKeepsItsRank) {
  manual_seed(0);
  const Tensor a = randn({100'000, 2}) * tensor({1.F, 1e-3F});
  EXPECT_EQ(linalg::matrix_rank(a).item<int64_t>(), 2);
  EXPECT_EQ(linalg::matrix_rank(matmul(a.slice(1, 0, 1), tensor({{0.3F, 0.7F}}))).item<int64_t>(), 1);
}

}  // namespace
}  // namespace ebb::test
