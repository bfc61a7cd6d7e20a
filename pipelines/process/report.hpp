#pragma once

#include "pipelines/process/chain.hpp"
#include "pipelines/process/output_folder.hpp"

namespace sluice::process {

/// Writes the files of a whole job, from the receipts of the inputs that are `done`: the summary, COCO's file
/// and YOLO's names. `share` goes in their names. Gives the totals.
Json write_report(const OutputFolder& folder, const std::string& share, const std::vector<const Input*>& done,
                  const std::vector<std::string>& failures, const Chain& chain,
                  const std::set<std::string>& formats);

/// The commonest labels and all counts, a line each.
std::string totals_text(const Json& totals);

}  // namespace sluice::process
