/*
 * gloo-check RANK DEVICE: two ranks, which meet in the working folder, add up their
 * vectors with Gloo's ring on verbs.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <gloo/allreduce_ring.h>
#include <gloo/barrier_all_to_all.h>
#include <gloo/rendezvous/context.h>
#include <gloo/rendezvous/file_store.h>
#include <gloo/transport/ibverbs/device.h>
#include <iostream>

int main(int, char **argv)
{
    const int rank = std::stoi(argv[1]), count = 100000;
    auto device = gloo::transport::ibverbs::CreateDevice({ argv[2], 1, 1 });
    auto context = std::make_shared<gloo::rendezvous::Context>(rank, 2);
    gloo::rendezvous::FileStore store(".");
    std::vector<int> numbers(count);
    int right = 0;

    context->connectFullMesh(store, device);
    for (int i = 0; i < count; i++) {
        numbers[i] = i * (rank + 1);
    }
    gloo::AllreduceRing<int> ring(context, { numbers.data() }, count);
    gloo::BarrierAllToAll barrier(context);

    ring.run();
    barrier.run();
    for (int i = 0; i < count; i++) {
        right += numbers[i] == 3 * i;
    }
    std::cout << right << " sums are right" << std::endl;
}
